version: 1

sessions:
  - name: s
    channels:
      - name: c
        type: user
      - name: workers
        type: user
        value-type: signed-int-32
        max-key-count: 100
        update-policy: per-rule-match
        buffer-ownership: process
        dead-process-policy: drop

  - name: spare
    started: false
    channels:
      - name: c
        type: kernel

triggers:
  - name: pings
    condition:
      event-rule-matches:
        type: user
        name: app:ping
    action:
      incr-map-value:
        session: s
        channel: c
        key: pings

  - name: requests
    condition:
      event-rule-matches:
        type: user
        exclude-name: [app:*, '*:debug']
        log-level: INFO..
        filter: 'route != "/café" && status >= 500'
    action:
      - incr-map-value:
          session: s
          channel: workers
          key: '{event_name}'
          by: [route, $ctx.procname]
          amount: bytes
      - incr-map-value:
          session: s
          channel: workers
          key: latency
          histogram: latency_us
          buckets: [-5, 10, 100]

  - name: too-many
    condition:
      map-value-ge:
        session: s
        channel: c
        key: pings
        threshold: 1000
    action:
      - notify:
          rate-policy: every:2
      - stop-session:
          session: s
      - start-session:
          session: spare

  - name: exits
    condition:
      process-exited:
        process-name: worker*
    action:
      incr-map-value:
        session: s
        channel: workers
        key: alive
        amount: -1

  - name: starts
    condition: session-started
    action: notify

  - name: stops
    condition:
      session-stopped:
        session: s
    action: notify
