# promtool test rules deploy/monitoring/alerts_test.yaml
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
group_eval_order: [oarsman-leases, oarsman-run, oarsman-shadow]

tests:
  - name: every pod goes, and upstream still leads
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{instance="a",name="oarsman-job"}', values: 1x9 stale}
      - {series: 'leader_election_master_status{instance="a",name="oarsman-statefulset"}', values: 1x9 stale}
      - {series: 'leader_election_master_status{instance="a",name="oarsman-replicaset"}', values: 1x9 stale}
      - {series: 'leader_election_master_status{instance="kcm",name="kube-controller-manager"}', values: 1x2880}
    alert_rule_test:
      - {alertname: OarsmanNoLeader, eval_time: 9m}
      - {alertname: OarsmanNoLeader, eval_time: 12m}
      - alertname: OarsmanNoLeader
        eval_time: 13m
        exp_alerts: &nobody
          - &no-job-leader
            exp_labels: {severity: critical, controller: job, name: oarsman-job}
            exp_annotations:
              summary: No oarsman process runs the job controller.
              description: None that Prometheus scrapes holds the Lease oarsman-job. Look at oarsman's pods.
          - exp_labels: {severity: critical, controller: statefulset, name: oarsman-statefulset}
            exp_annotations:
              summary: No oarsman process runs the statefulset controller.
              description: None that Prometheus scrapes holds the Lease oarsman-statefulset. Look at oarsman's pods.
          - exp_labels: {severity: critical, controller: replicaset, name: oarsman-replicaset}
            exp_annotations:
              summary: No oarsman process runs the replicaset controller.
              description: None that Prometheus scrapes holds the Lease oarsman-replicaset. Look at oarsman's pods.
      - {alertname: OarsmanNoLeader, eval_time: 2d, exp_alerts: *nobody}

  - name: one Lease has only standbys, one fails over, and the managed-by Lease does not count
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{instance="a",name="oarsman-job"}', values: 0x10}
      - {series: 'leader_election_master_status{instance="b",name="oarsman-job"}', values: 0x10}
      - {series: 'leader_election_master_status{instance="c",name="oarsman-job-oarsman-job-a49273d8"}', values: 1x10}
      - {series: 'leader_election_master_status{instance="a",name="oarsman-statefulset"}', values: 1x4 0x5}
      - {series: 'leader_election_master_status{instance="b",name="oarsman-statefulset"}', values: 0x6 1x3}
      - {series: 'leader_election_master_status{instance="a",name="oarsman-replicaset"}', values: 1x10}
    alert_rule_test:
      - {alertname: OarsmanNoLeader, eval_time: 6m, exp_alerts: [*no-job-leader]}
      - {alertname: OarsmanNoLeader, eval_time: 10m, exp_alerts: [*no-job-leader]}

  - name: shadow needs no leader, but a switch after which oarsman never starts does
    interval: 1m
    input_series:
      - {series: 'oarsman_shadow_agreed_total{controller="job"}', values: 0+5x59 stale}
      - {series: 'oarsman_shadow_agreed_total{controller="statefulset"}', values: 0x59 stale}
      - {series: 'oarsman_shadow_agreed_total{controller="replicaset"}', values: 0x59 stale}
    alert_rule_test:
      - {alertname: OarsmanNoLeader, eval_time: 59m}
      - {alertname: OarsmanNoLeader, eval_time: 63m, exp_alerts: *nobody}

  - name: standing down, for each reason
    interval: 1m
    input_series:
      - {series: 'oarsman_standing_down{instance="a",controller="job",reason="flags"}', values: 1x19 0x40}
      - {series: 'oarsman_standing_down{instance="b",controller="job",reason="flags"}', values: 0x60}
      - {series: 'oarsman_standing_down{instance="a",controller="replicaset",reason="status_writes"}', values: 1x19 0x40}
      - {series: 'oarsman_standing_down{instance="a",controller="statefulset",reason="doubt"}', values: 1x60}
      - {series: 'oarsman_standing_down{instance="a",controller="cronjob",reason="cannot_ask"}', values: 1x60}
    alert_rule_test:
      - alertname: OarsmanCannotAsk
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, controller: cronjob}
            exp_annotations:
              summary: The cluster may have no cronjob controller.
              description: oarsman stands down, since nothing shows whether kube-controller-manager's is on. Its log says why.
      - {alertname: OarsmanStandingDown, eval_time: 4m}
      - alertname: OarsmanStandingDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, controller: job, reason: flags}
            exp_annotations:
              summary: oarsman's job controller stands down (flags).
              description: kube-controller-manager's is on, and does the work. Turn it off, or switch back.
          - exp_labels: {severity: warning, controller: replicaset, reason: status_writes}
            exp_annotations:
              summary: oarsman's replicaset controller stands down (status_writes).
              description: kube-controller-manager's is on, and does the work. Turn it off, or switch back.
      - {alertname: OarsmanStandingDown, eval_time: 60m}

  - name: upstream writes Jobs beside --upstream=off, and ReplicaSets until an orderly switch
    interval: 1m
    input_series:
      - {series: 'oarsman_upstream_status_writes_total{controller="job"}', values: 0x9 1+1x9 10x30}
      - {series: 'oarsman_upstream_status_writes_total{controller="replicaset"}', values: 0+1x9 9x40}
      - {series: 'oarsman_standing_down{controller="replicaset",reason="status_writes"}', values: 1x9 0x40}
    alert_rule_test:
      - {alertname: OarsmanDuplicateController, eval_time: 9m}
      - alertname: OarsmanDuplicateController
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, controller: job}
            exp_annotations:
              summary: Two job controllers are acting, which doubles pods.
              description: kube-controller-manager writes status, and oarsman has not stood down. Stop one of them.
      - {alertname: OarsmanDuplicateController, eval_time: 31m}

  - name: held syncs and dropped events, and then a restart
    interval: 1m
    input_series:
      - {series: oarsman_replicaset_held_syncs_total, values: 0x9 3x19 0x9}
      - {series: 'oarsman_events_dropped_total{controller="job"}', values: 0x9 7x19 0x9}
      - {series: 'oarsman_events_dropped_total{controller="replicaset"}', values: 2x39}
    alert_rule_test:
      - {alertname: OarsmanPodsRejected, eval_time: 9m}
      - alertname: OarsmanPodsRejected
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Kubelets reject a ReplicaSet's pods.
              description: oarsman holds back their replacements. Run `oarsman explain replicaset -A`.
      - {alertname: OarsmanPodsRejected, eval_time: 32m}
      - {alertname: OarsmanEventsDropped, eval_time: 9m}
      - alertname: OarsmanEventsDropped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: info, controller: job}
            exp_annotations:
              summary: Events of oarsman's job controller were lost.
              description: If its request budget is short, raise --kube-api-qps.
      - {alertname: OarsmanEventsDropped, eval_time: 32m}

  - name: a lasting backlog counts, but not a burst, a standby's queue or upstream's
    interval: 1m
    input_series:
      - {series: 'oarsman_build_info{job="o",instance="a",version="0.1.0"}', values: 1x30}
      - {series: 'workqueue_depth{job="o",instance="a",name="job"}', values: 500x30}
      - {series: 'workqueue_work_duration_seconds_count{job="o",instance="a",name="job"}', values: 0+60x30}
      - {series: 'workqueue_depth{job="o",instance="a",name="replicaset"}', values: 500x9 0x4 500x15}
      - {series: 'workqueue_work_duration_seconds_count{job="o",instance="a",name="replicaset"}', values: 0+60x30}
      - {series: 'workqueue_depth{job="o",instance="a",name="statefulset"}', values: 500x30}
      - {series: 'workqueue_work_duration_seconds_count{job="o",instance="a",name="statefulset"}', values: 9x30}
      - {series: 'workqueue_depth{job="kcm",instance="k",name="deployment"}', values: 500x30}
      - {series: 'workqueue_work_duration_seconds_count{job="kcm",instance="k",name="deployment"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: OarsmanQueueBacklog, eval_time: 14m}
      - alertname: OarsmanQueueBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: job}
            exp_annotations:
              summary: oarsman's job queue stays above 100 keys.
              description: Raise --kube-api-qps if OarsmanThrottled fires too, and otherwise look for a slow namespace.

  - name: lasting waits for the request limit count, but not short ones or upstream's
    interval: 1m
    input_series:
      - {series: 'oarsman_build_info{job="o",instance="a",version="0.1.0"}', values: 1x30}
      - {series: 'oarsman_build_info{job="o",instance="b",version="0.1.0"}', values: 1x30}
      - {series: 'rest_client_rate_limiter_duration_seconds_sum{job="o",instance="a",verb="POST"}', values: 0+45x30}
      - {series: 'rest_client_rate_limiter_duration_seconds_sum{job="o",instance="a",verb="PATCH"}', values: 0+45x30}
      - {series: 'rest_client_rate_limiter_duration_seconds_sum{job="o",instance="b",verb="POST"}', values: 0+6x30}
      - {series: 'rest_client_rate_limiter_duration_seconds_sum{job="kcm",instance="k",verb="POST"}', values: 0+600x30}
    alert_rule_test:
      - {alertname: OarsmanThrottled, eval_time: 14m}
      - alertname: OarsmanThrottled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: oarsman at a keeps waiting for its own request limit.
              description: Raise --kube-api-qps.

  - name: a namespace that stays slow is named, but not one that was slow once
    interval: 1m
    input_series:
      - {series: 'oarsman_slow_request_seconds{workload_namespace="sick"}', values: 10x30}
      - {series: 'oarsman_slow_request_seconds{workload_namespace="hiccup"}', values: _x14 3x4 stale}
    alert_rule_test:
      - {alertname: OarsmanSlowNamespace, eval_time: 14m}
      - alertname: OarsmanSlowNamespace
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, workload_namespace: sick}
            exp_annotations:
              summary: The API server is slow to answer for the namespace sick.
              description: Look at the admission webhooks that apply to it. If many namespaces are named, look at the server.

  - name: an unexplained difference counts, but not an intended one
    interval: 1m
    input_series:
      - {series: 'oarsman_shadow_differences{controller="job",verdict="unexplained"}', values: 0x9 1x9}
      - {series: 'oarsman_shadow_differences{controller="replicaset",verdict="unexplained"}', values: 0x19}
      - {series: 'oarsman_shadow_differences{controller="replicaset",verdict="intended"}', values: 4x19}
    alert_rule_test:
      - {alertname: OarsmanShadowUnexplained, eval_time: 9m}
      - alertname: OarsmanShadowUnexplained
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, controller: job}
            exp_annotations:
              summary: oarsman's job controller would differ from upstream's, for no known reason.
              description: The cluster is not affected. Read the shadow pod's log before you switch.

  - name: a Deployment stays stuck through a failover, and a Job recovers
    interval: 1m
    input_series:
      - {series: 'oarsman_workload_stuck{instance="a",kind="Deployment",namespace="shop",name="web",reason="ImagePull"}', values: 1x9 stale}
      - {series: 'oarsman_workload_stuck{instance="b",kind="Deployment",namespace="shop",name="web",reason="ImagePull"}', values: _x10 1x20}
      - {series: 'oarsman_workload_stuck{kind="ReplicaSet",namespace="shop",name="web-1",reason="ImagePull"}', values: 1x30}
      - {series: 'oarsman_workload_stuck{kind="Job",namespace="shop",name="import",reason="Quota"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: OarsmanWorkloadStuck, eval_time: 14m}
      - alertname: OarsmanWorkloadStuck
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Deployment, namespace: shop, name: web, reason: ImagePull}
            exp_annotations:
              summary: Deployment shop/web is stuck (ImagePull).
              description: Run `oarsman explain Deployment/web -n shop`.
