# A Prometheus rule file. The chart replaces the job's name with that of its PodMonitor.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaHasNoLeader
        expr: absent(flotilla_leader{job="flotilla"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Flotilla controller leads, so no change reaches any member
          description: The copies keep running. Check the controller's pods, and that the hub's API server answers.
      - alert: FlotillaHubUnreachable
        expr: max by (job) (flotilla_hub_reachable{job="flotilla"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Flotilla controller can read the hub, so no change reaches any member
          description: The copies keep running. Check the hub's API server and etcd. The controller's /readyz gives the cause.
      - alert: FlotillaRoleHasNoLeader
        expr: max by (job, role) (flotilla_role_leader{job="flotilla"}) == 0 and on (job) max by (job) (flotilla_leader{job="flotilla"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Flotilla controller runs the role {{ $labels.role }}
          description: Start `flotilla controller --controllers {{ $labels.role }}`. `flotilla doctor` shows who runs what.
      - alert: FlotillaClusterGetsNoWrites
        # One that is not Ready has the next alert.
        expr: max by (job, cluster) (flotilla_cluster_delivering{job="flotilla"}) == 0 and max by (job, cluster) (flotilla_cluster_ready{job="flotilla"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Member {{ $labels.cluster }} is Ready, but no change reaches it
          description: The Delivering condition in `kubectl describe cluster {{ $labels.cluster }}` says why, and what to do.
      - alert: FlotillaClusterNotReady
        expr: max by (job, cluster) (flotilla_cluster_ready{job="flotilla"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Member {{ $labels.cluster }} is not Ready
          description: The Ready condition in `kubectl describe cluster {{ $labels.cluster }}` says why.
      - alert: FlotillaBindingsStalled
        # A suspension is a person's choice, and held deletions have the next alert.
        expr: max by (job, reason) (flotilla_stalled_bindings{job="flotilla", reason!~"Suspended|DeletionsHeld"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} bindings are stalled: {{ $labels.reason }}"
          description: Run `flotilla status` to find them, and `flotilla explain` on each.
      - alert: FlotillaDeletionsHeld
        expr: max by (job, cluster) (flotilla_held_deletions{job="flotilla"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deletions are held in {{ $labels.cluster }}"
          description: See `flotilla deletions list {{ $labels.cluster }}`, then confirm them or undo the edit.
      - alert: FlotillaStrayCopies
        expr: max by (job, cluster) (flotilla_stray_copies{job="flotilla"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} copies in {{ $labels.cluster }} are no longer updated or removed"
          description: See `flotilla deletions strays {{ $labels.cluster }}`, then delete or release them.
      - alert: FlotillaTemplatesFlapping
        expr: max by (job) (flotilla_flapping_bindings{job="flotilla"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} templates keep being deleted and created again"
          description: The Flapping condition of each binding names the field manager that does it.
      - alert: FlotillaPropagationSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(flotilla_propagation_duration_seconds_bucket{job="flotilla"}[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slowest changes take {{ $value | humanizeDuration }} to reach their members
          description: Look for a slow member, or a deep queue.
      - alert: FlotillaQueueBacklog
        expr: min_over_time(flotilla_queue_depth{job="flotilla"}[10m]) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller does not catch up with its queue
          description: Check the controller's CPU, and the latency of the hub and the members.
      - alert: FlotillaReconcilesSlow
        expr: histogram_quantile(0.99, sum by (job, controller, le) (rate(flotilla_reconcile_duration_seconds_bucket{job="flotilla"}[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slowest reconciles of the {{ $labels.controller }} controller take {{ $value | humanizeDuration }}
          description: Check the latency of the hub and the members.
      - alert: FlotillaReconcileErrors
        expr: sum by (job, controller) (rate(flotilla_reconcile_errors_total{job="flotilla"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller keeps failing
          description: The leader's log names the objects and the causes.
      - alert: FlotillaPanics
        expr: sum by (job) (increase(flotilla_panics_total{job="flotilla"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A task of the controller has panicked, and was started again
          description: Search the controller's log for "panicked", and report it.
