# Prometheus rules for oarsman. docs/monitoring.md explains them, and deploy/monitoring/alerts_test.yaml tests them.
groups:
  # The Leases that must have a holder. They are listed, since a process that is gone leaves no series to ask.
  # These are the Leases of deploy/replace, each expected unless its controller is being shadowed. The chart writes this
  # group from its values.
  - name: oarsman-leases
    rules:
      - record: oarsman:lease:expected
        expr: absent(oarsman_shadow_agreed_total{controller="job"})
        labels: {controller: job, name: oarsman-job}
      - record: oarsman:lease:expected
        expr: absent(oarsman_shadow_agreed_total{controller="statefulset"})
        labels: {controller: statefulset, name: oarsman-statefulset}
      - record: oarsman:lease:expected
        expr: absent(oarsman_shadow_agreed_total{controller="replicaset"})
        labels: {controller: replicaset, name: oarsman-replicaset}

  - name: oarsman-run
    rules:
      - alert: OarsmanNoLeader
        expr: oarsman:lease:expected unless on (name) leader_election_master_status == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No oarsman process runs the {{ $labels.controller }} controller.
          description: None that Prometheus scrapes holds the Lease {{ $labels.name }}. Look at oarsman's pods.

      - alert: OarsmanCannotAsk
        expr: max by (controller) (oarsman_standing_down{reason="cannot_ask"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The cluster may have no {{ $labels.controller }} controller.
          description: oarsman stands down, since nothing shows whether kube-controller-manager's is on. Its log says why.

      - alert: OarsmanStandingDown
        expr: max by (controller, reason) (oarsman_standing_down{reason=~"flags|status_writes"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: oarsman's {{ $labels.controller }} controller stands down ({{ $labels.reason }}).
          description: kube-controller-manager's is on, and does the work. Turn it off, or switch back.

      # Upstream's writes are expected while oarsman stands down, and stay in the window after it has taken over.
      - alert: OarsmanDuplicateController
        expr: |
          sum by (controller) (increase(oarsman_upstream_status_writes_total[10m])) > 0
          unless on (controller) max_over_time(oarsman_standing_down{reason!="doubt"}[15m]) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Two {{ $labels.controller }} controllers are acting, which doubles pods.
          description: kube-controller-manager writes status, and oarsman has not stood down. Stop one of them.

      # A Deployment speaks for its ReplicaSets. A container may run for five minutes between its crashes.
      - alert: OarsmanWorkloadStuck
        expr: |
          max by (kind, namespace, name, reason) (
            max_over_time(oarsman_workload_stuck{kind!="ReplicaSet"}[5m])
            or (
              max_over_time(oarsman_workload_stuck[5m])
              unless on (namespace, reason) max_over_time(oarsman_workload_stuck{kind="Deployment"}[5m])
            )
          )
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is stuck ({{ $labels.reason }})."
          description: Run `oarsman explain {{ $labels.kind }}/{{ $labels.name }} -n {{ $labels.namespace }}`.

      - alert: OarsmanPodsRejected
        expr: sum(increase(oarsman_replicaset_held_syncs_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Kubelets reject a ReplicaSet's pods.
          description: oarsman holds back their replacements. Run `oarsman explain replicaset -A`.

      # Upstream has metrics of the next two names too, so oarsman_build_info picks out oarsman's targets.
      # A queue that no worker takes from, as on a standby, is not behind.
      - alert: OarsmanQueueBacklog
        expr: |
          max by (name) (
            workqueue_depth > 100
            and rate(workqueue_work_duration_seconds_count[5m]) > 0
            and on (job, instance) oarsman_build_info
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: oarsman's {{ $labels.name }} queue stays above 100 keys.
          description: Raise --kube-api-qps if OarsmanThrottled fires too, and otherwise look for a slow namespace.

      # Seconds waited per second are the mean number of requests that wait.
      - alert: OarsmanThrottled
        expr: |
          sum by (instance) (
            rate(rest_client_rate_limiter_duration_seconds_sum[5m])
            and on (job, instance) oarsman_build_info
          ) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: oarsman at {{ $labels.instance }} keeps waiting for its own request limit.
          description: Raise --kube-api-qps.

      - alert: OarsmanSlowNamespace
        expr: max by (workload_namespace) (oarsman_slow_request_seconds) > 1.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server is slow to answer for the namespace {{ $labels.workload_namespace }}.
          description: Look at the admission webhooks that apply to it. If many namespaces are named, look at the server.

      - alert: OarsmanEventsDropped
        expr: sum by (controller) (increase(oarsman_events_dropped_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: Events of oarsman's {{ $labels.controller }} controller were lost.
          description: If its request budget is short, raise --kube-api-qps.

  - name: oarsman-shadow
    rules:
      - alert: OarsmanShadowUnexplained
        expr: max by (controller) (oarsman_shadow_differences{verdict="unexplained"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: oarsman's {{ $labels.controller }} controller would differ from upstream's, for no known reason.
          description: The cluster is not affected. Read the shadow pod's log before you switch.
