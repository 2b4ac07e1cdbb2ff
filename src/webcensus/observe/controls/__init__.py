"""A bad result counts only beside a control. docs/method/controls.md gives the method.

Names are visited in random order, so a run of like results is a change in the server and not in the names.
Workers note the signature of each reply, and stop asking an address that has changed (`signatures`). Between
rounds the `review` finds such runs in the table (`runs`), has a worker repeat an earlier request (`checks`),
and then lets the results stand, has their names visited again, or puts them in doubt.
"""
