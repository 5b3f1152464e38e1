version: 1

sessions:
  - name: s
    channels:
      - name: c
        type: user
        buffer-ownership: process
      - name: narrow
        type: user
        value-type: signed-int-32
        update-policy: per-rule-match
      - name: small
        type: user
        max-key-count: 3
        buffer-ownership: process
        dead-process-policy: drop

  - name: !!binary Y2Fm6Q==
    started: false
    channels:
      - name: !!binary /w==
        type: user

triggers:
  - name: fixed
    condition:
      event-rule-matches:
        type: user
        name: app:*
    action:
      incr-map-value:
        session: s
        channel: c
        key: '{event_name}'

  - name: labels
    condition:
      event-rule-matches:
        type: user
        name: app:sample
    action:
      incr-map-value:
        session: s
        channel: c
        key: texts
        by: text

  - name: two-labels
    condition:
      event-rule-matches:
        type: user
        name: app:item
    action:
      incr-map-value:
        session: s
        channel: c
        key: pairs
        by: [colour, $ctx.procname]

  - name: signed
    condition:
      event-rule-matches:
        type: user
        name: app:sample
    action:
      incr-map-value:
        session: s
        channel: c
        key: level
        amount: s

  - name: negative
    condition:
      event-rule-matches:
        type: user
        name: app:item
    action:
      incr-map-value:
        session: s
        channel: c
        key: down
        by: colour
        amount: -2

  - name: like-labels
    condition:
      event-rule-matches:
        type: user
        name: app:ping
    action:
      incr-map-value:
        session: s
        channel: c
        key: 'texts{{text="fixed"}}'

  - name: like-a-bucket
    condition:
      event-rule-matches:
        type: user
        name: app:ping
    action:
      incr-map-value:
        session: s
        channel: c
        key: 'fake[3..4]'

  - name: odd-name
    condition:
      event-rule-matches:
        type: user
        name: app:item
    action:
      incr-map-value:
        session: s
        channel: c
        key: !!binary b2Rke3si/w==
        by: colour

  - name: default-bounds
    condition:
      event-rule-matches:
        type: user
        name: app:sample
    action:
      incr-map-value:
        session: s
        channel: c
        key: sizes
        histogram: s

  - name: listed-bounds
    condition:
      event-rule-matches:
        type: user
        name: app:item
    action:
      incr-map-value:
        session: s
        channel: c
        key: steps
        by: colour
        histogram: 'n'
        buckets: [1, 4, 100]

  - name: missing
    condition:
      event-rule-matches:
        type: user
        name: app:ping
    action:
      incr-map-value:
        session: s
        channel: c
        key: missing
        by: nosuch

  - name: mistyped
    condition:
      event-rule-matches:
        type: user
        name: app:sample
    action:
      incr-map-value:
        session: s
        channel: c
        key: mistyped
        amount: text

  - name: wraps
    condition:
      event-rule-matches:
        type: user
        name: app:ping
    action:
      incr-map-value:
        session: s
        channel: narrow
        key: wraps
        amount: 1073741824

  - name: wrapped-sum
    condition:
      event-rule-matches:
        type: user
        name: app:sample
    action:
      incr-map-value:
        session: s
        channel: narrow
        key: wide
        histogram: u
        buckets: [7]

  - name: crowd
    condition:
      event-rule-matches:
        type: user
        name: app:item
    action:
      incr-map-value:
        session: s
        channel: small
        key: crowd
        by: 'n'

  - name: exits
    condition: process-exited
    action:
      incr-map-value:
        session: s
        channel: c
        key: exits

  - name: new-bounds
    condition:
      event-rule-matches:
        type: user
        name: app:item
    action:
      incr-map-value:
        session: s
        channel: c
        key: changed
        histogram: 'n'
        buckets: [2, 4, 8]

  - name: !!binary /g==
    condition:
      session-started:
        session: !!binary Y2Fm6Q==
    action: notify
