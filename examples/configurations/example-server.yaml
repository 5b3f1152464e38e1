# Requests, errors, bytes and latency of examples/server.c.
version: 1

sessions:
  - name: shop
    channels:
      - name: web
        type: user
        # Each worker is shown apart while it lives, and its counts stay when it exits.
        buffer-ownership: process

triggers:
  - name: shop-requests
    condition:
      event-rule-matches: &request
        type: user
        name: http:request
    action:
      - incr-map-value:
          channel: web
          key: requests
          by: [route, status]
      - incr-map-value:
          channel: web
          key: bytes
          amount: bytes
      - incr-map-value:
          channel: web
          key: latency_us
          histogram: latency_us

  - name: shop-errors
    condition:
      event-rule-matches:
        <<: *request
        filter: status >= 400
    action:
      incr-map-value:
        channel: web
        key: errors
        by: route
