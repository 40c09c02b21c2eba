# While a refused write got its first tries, a new leader reported a stalled set as waiting, and then as
# stalled again. Killed after every write, it did so for ever.
setup: {crashes: 100}
steps:
- commit: {}
- rest
- refuse: HTTPRoute
- commit: {sets: {api: {after: null, image: 1}, blog: {after: api, image: 1}}}
- git_is_down
- rest
- wait: 61
- rest
- wait: 61
- rest
