version: 1
sessions: [&s {name: "a\tb", started: no, channels: [{name: c, type: user, max-key-count: "0x10"}]}]
---
# nothing
