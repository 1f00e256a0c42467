groups:
  - name: deadreckon
    rules:
      - alert: DeadreckonNoWorker
        expr: absent(deadreckon_partition_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is deciding, so no pod is placed and no room is allocated.
          description: Check that the workers run, reach Kafka, and are scraped.
      - alert: DeadreckonClusterUnserved
        expr: max by (cluster) (last_over_time(deadreckon_acting[6h])) unless max by (cluster) (deadreckon_acting)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker reports cluster {{ $labels.cluster }} any more, so it may get no decisions.
          description: >-
            `deadreckon upgrade --status` names the worker that has each partition. Check that it runs and is scraped.
      - alert: DeadreckonClusterHalted
        expr: max by (cluster) (deadreckon_halted) == 1
        labels: {severity: critical}
        annotations:
          summary: A fault in deadreckon stopped all decisions for cluster {{ $labels.cluster }}.
          description: >-
            The worker's log names the journal offset. `deadreckon export` saves the history that reproduces it. If the
            log says `upgrade deadreckon`, stop that worker, which `deadreckon upgrade --status` names.
      - alert: DeadreckonPartitionNotReady
        expr: max by (partition) (deadreckon_partition_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Partition {{ $labels.partition }} has not been restored in 5 minutes.
          description: >-
            Its clusters get no decisions. The worker's log shows how far the restore has come. If it says
            `upgrade deadreckon`, stop that worker, which `deadreckon upgrade --status` names.
      - alert: DeadreckonStalled
        expr: deadreckon_stalled > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has waited 30 s for something without progress."
          description: Its /healthz and its log say what it waits for.
      - alert: DeadreckonStale
        expr: max by (cluster) (deadreckon_stale) == 1
        labels: {severity: critical}
        annotations:
          summary: The watcher of cluster {{ $labels.cluster }} is silent, so no pod is placed.
          description: >-
            `deadreckon state` says since when, and which watch is stuck if the watcher still runs. Check the watcher,
            the API server and Kafka. Acting resumes by itself.
      - alert: DeadreckonActuatorSilent
        expr: max by (cluster) (deadreckon_silent{role="actuator"}) > 0
        labels: {severity: critical}
        annotations:
          summary: No actuator applies the commands of cluster {{ $labels.cluster }}.
          description: "`deadreckon state` says since when, and why if the actuator still runs."
      - alert: DeadreckonLauncherSilent
        expr: max by (cluster) (deadreckon_silent{role="launcher"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} has {{ $value }} VM hosts whose launchers are silent.
          description: "`deadreckon state` names them."
      - alert: DeadreckonRoleUnhealthy
        expr: deadreckon_role_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} at {{ $labels.instance }} runs, but cannot do its work.
          description: Its log says why. Another may be doing the work meanwhile.
      - alert: DeadreckonNotActing
        expr: >-
          max by (cluster) (deadreckon_acting + deadreckon_paused + deadreckon_halted) == 0
          unless on (cluster) deadreckon_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Cluster {{ $labels.cluster }} waits for its watcher's lists, or for its actuator.
          description: "`deadreckon state` says which."
      - alert: DeadreckonBindsUnconfirmed
        expr: max by (cluster) (deadreckon_assumed_pods) > 0 and on (cluster) max by (cluster) (deadreckon_acting) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} has had unconfirmed binds at every check for 15 minutes.
          description: Unless pods arrive without a pause, or this is shadow mode, the actuator or the watcher is down.
      - alert: DeadreckonPaused
        expr: max by (cluster) (deadreckon_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} has been paused for an hour.
          description: "`deadreckon resume` lets it act again."
      - alert: DeadreckonInputLag
        expr: max by (partition) (deadreckon_input_lag_records) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Partition {{ $labels.partition }} is more than 1,000 records behind.
          description: Give the worker more CPU, or add workers if several clusters share it.
      - alert: DeadreckonSlowDecisions
        expr: histogram_quantile(0.99, sum by (le) (rate(deadreckon_decision_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One decision in a hundred takes more than a second.
          description: The time includes two writes to Kafka, so check the brokers as well as the worker's CPU.
      - alert: DeadreckonDeadLetters
        expr: sum(increase(deadreckon_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A producer's records are being refused.
          description: "`deadreckon dead-letters list` gives the origin and cause of each."
      - alert: DeadreckonHistoryLost
        expr: sum(increase(deadreckon_histories_lost_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Needed history was gone, so a cluster was forgotten and listed again.
          description: Check the retention of the journal and snapshots topics, and send check verdicts again.
      - alert: DeadreckonNoReadyRooms
        expr: max by (cluster) (deadreckon_rooms_ready) == 0 and on (cluster) max by (cluster) (deadreckon_rooms) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} has game rooms, and none can be allocated.
          description: "`kubectl get fleets -A` shows each fleet's state."
      - alert: DeadreckonProviderFailing
        expr: >-
          sum by (provider, verb) (increase(deadreckon_provider_calls_total{outcome="failed"}[15m])) > 0
          unless sum by (provider, verb) (increase(deadreckon_provider_calls_total{outcome!="failed"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Every {{ $labels.verb }} of the provider {{ $labels.provider }} fails.
          description: "`kubectl get events --field-selector reason=ProviderFailed` and the actuator's log say why."
      - alert: DeadreckonFleetStalled
        expr: max by (cluster, fleet_namespace, fleet) (deadreckon_fleet_stalled) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Fleet {{ $labels.fleet_namespace }}/{{ $labels.fleet }} of {{ $labels.cluster }} is stalled or refused.
          description: "`kubectl get fleets -A -o wide` says why."
      - alert: DeadreckonPoolFailing
        expr: >-
          sum by (cluster, pool) (increase(deadreckon_pool_launches_total{outcome=~"failed|soldOut"}[30m])) >= 3
          unless sum by (cluster, pool) (increase(deadreckon_pool_launches_total{outcome="joined"}[30m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The launches of pool {{ $labels.pool }} in {{ $labels.cluster }} keep failing, and none joins.
          description: "`deadreckon why pool/NAME` gives the provider's answers."
      - alert: DeadreckonLaunchUnanswered
        expr: max by (cluster, pool) (deadreckon_pool_oldest_launch_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: A launch of pool {{ $labels.pool }} in {{ $labels.cluster }} has had no node and no end for 30 minutes.
          description: Its machine may be costing money. `deadreckon state` names the launch; check the actuator's log.
      - alert: DeadreckonLongWaits
        expr: >-
          histogram_quantile(0.5, sum by (cluster, le) (rate(deadreckon_pod_wait_seconds_bucket[30m]))) > 300
          and on (cluster) sum by (cluster) (increase(deadreckon_pod_wait_seconds_count[30m])) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most pods of {{ $labels.cluster }} wait more than 5 minutes for a node.
          description: "`deadreckon state` lists those that wait, and `deadreckon why deployment/NAME` says what would help."
      - alert: DeadreckonManyEvictions
        expr: >-
          sum by (cluster) (increase(deadreckon_evictions_total[1h]))
          > clamp_min(max by (cluster) (deadreckon_pods) / 2, 20)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: In an hour, {{ $labels.cluster }} has had more evictions than half of its pods.
          description: "`deadreckon replay --type pod.evict --since 1h` gives the reasons, and `deadreckon pause` stops them."
      - alert: DeadreckonHookFailing
        expr: sum by (cluster, hook) (increase(deadreckon_hook_failures_total{hook!="provider"}[30m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.hook }} hooks of {{ $labels.cluster }} keep failing.
          description: "`deadreckon replay --type pod.reject --since 1h` names failed checks, and `deadreckon state` failing hosts."
      - alert: DeadreckonRemoveHookFailing
        expr: >-
          sum(increase(deadreckon_remove_hook_calls_total{outcome="failed"}[15m])) > 0
          unless sum(increase(deadreckon_remove_hook_calls_total{outcome="ok"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Every run of the remove hook fails, so drained nodes stay.
          description: "`kubectl get events --field-selector reason=RemovalFailed` and the actuator's log say why."
