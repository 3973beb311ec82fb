- code: tuning-before-migration
  severity: warning
  title: The plan tunes pools that the migration has yet to finish
  why: >-
    The saving is worked out from the forecast of the move, not from real nodes.
    Preflight refuses this plan until the pools are past finalize.
  fix: >-
    Migrate first. Then run `optimize -o` again, so that the plan starts from the nodes that you have.
- code: tuning-pool-owned
  severity: warning
  title: Another tool owns a pool
  why: >-
    Its source is in that tool, which would undo a change made in the cluster. So apply
    changes nothing in it, and waits for the form of each phase to be committed.
  fix: >-
    Write each phase's form with `manifests PLAN --phase NAME`, and commit it when apply asks.
- code: tuning-evicts-unprotected
  severity: warning
  title: Karpenter may evict a workload that nothing protects
  why: >-
    The pool does not consolidate today, and will from calm on. Karpenter honours PDBs,
    but it starts no second replica before it evicts the only one.
  fix: >-
    Give a replicated workload a PDB, and a single one a second replica or
    karpenter.sh/do-not-disrupt. Or keep consolidation to the hours when a restart does no harm, with optimize.quietHours.
- code: tuning-needs-commit
  severity: warning
  title: A workload has to be sent to the new pools
  why: >-
    The spot and arm64 pools are tainted, so that nothing lands there by accident. The
    toleration and the selector have to outlast every deploy, so the plan does not patch them in.
  fix: >-
    Commit the DaemonSets' tolerations first. Commit the rest once apply has created the
    pools, and take it out again before a rollback.
- code: tuning-pool-open-to-others
  severity: blocker
  title: A workload that was not chosen could land on a new pool
  why: >-
    It tolerates every taint, so nothing keeps it off the spot or arm64 nodes.
  fix: >-
    Narrow its tolerations, or give it a node affinity that rules out the new pool's label,
    and run optimize again.
