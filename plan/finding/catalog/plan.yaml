- code: read-failed
  severity: blocker
  title: Part of the cluster could not be read
  why: >-
    A read that the plan depends on was denied or failed, so what it would have
    shown is unknown.
  fix: Grant the permission that the message names, and plan again.
