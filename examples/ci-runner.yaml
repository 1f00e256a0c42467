# One build in a fresh VM: it clones a repository and runs its ci.sh. docs/guides/ci-runner.md explains it.
apiVersion: batch/v1
kind: Job
metadata:
  name: build
  namespace: ci
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # A build that is lost with its host is tried again, and does not count as a failure.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # One whose VM did not start has not run. It is tried again up to the backoffLimit, on another host if one is free.
      - action: Count
        onPodConditions: [{type: deadreckon.io/LaunchFailed}]
      # Any other end is an answer, so a red build is not tried again.
      - action: FailJob
        onPodConditions: [{type: Ready, status: "False"}]
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      schedulerName: deadreckon
      nodeSelector: {deadreckon.io/launcher: "true"}
      tolerations: [{key: deadreckon.io/vms, operator: Exists}]
      restartPolicy: Never
      # On the pod, because the Job's own deadline would also count the wait for a host.
      activeDeadlineSeconds: 3600
      automountServiceAccountToken: false
      containers:
        - name: build
          image: macos-xcode
          resources:
            requests: {cpu: "4", memory: 8Gi}
          envFrom:
            # REPOSITORY and BRANCH.
            - configMapRef: {name: build}
          env:
            - name: TOKEN
              valueFrom:
                secretKeyRef: {name: build, key: token}
            - name: BUILD_ID
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          command: [sh, -ec]
          args:
            - |
              cd "$(mktemp -d)"
              # The helper reads the token from its environment, so it is in no argument list and no file.
              git -c credential.helper='!f() { echo username=ci; echo "password=$TOKEN"; }; f' \
                clone --quiet --branch "$BRANCH" "$REPOSITORY" .
              exec sh ci.sh
