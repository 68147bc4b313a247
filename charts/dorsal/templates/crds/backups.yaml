{{- if .Values.crds.install }}
# Generated from crds/src by scripts/generate-crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: backups.dorsal.dev
spec:
  group: dorsal.dev
  names:
    categories:
    - dorsal
    kind: Backup
    plural: backups
    shortNames:
    - dbackup
    singular: backup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastBackup.name
      name: Last backup
      type: string
    - jsonPath: .status.lastBackup.bytes
      name: Bytes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.pool
      name: Pool
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Copies a pool''s tables to one of its destinations while writes go on: at once, and then on any schedule. Deleting the resource deletes no backup.'
        properties:
          metadata:
            properties:
              name:
                maxLength: 44
                pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$
                type: string
            type: object
          spec:
            description: Where and when to back up, and what to keep. All but pool may change.
            properties:
              destination:
                description: One of the pool's destinations. The backup waits until the pool has it.
                maxLength: 48
                minLength: 1
                type: string
              keepDays:
                description: After each backup, those that are more than this many days old are deleted. By default there is no limit.
                format: int64
                maximum: 36500
                minimum: 1
                type: integer
              keepLast:
                description: After each backup, all but this many of the newest are deleted. By default there is no limit.
                format: int64
                maximum: 10000
                minimum: 1
                type: integer
              maxAgeSeconds:
                description: The alert DorsalBackupTooOld fires once the last good backup is this many seconds old. By default it fires at the second scheduled time after that backup or, with no schedule, if there is still no backup after a day.
                format: int64
                maximum: 2147483647
                minimum: 1
                type: integer
              path:
                description: The folder within the destination. Backups in one folder share their files, so only one pool may write there. Defaults to this resource's name.
                maxLength: 512
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be within the destination, with no / at its start and no ..
                  rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
              pool:
                default: default
                description: The WorkerPool in this namespace to back up.
                maxLength: 48
                pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              schedule:
                description: When to back up again, as for a CronJob, such as 0 2 * * * or @hourly. By default there is only one backup.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: needs five fields, as in 30 2 * * 1-5, or a name such as @daily; a zone goes in timeZone
                  rule: self.matches('^\\s*(@[a-z]+|[^\\s=]+(\\s+\\S+){4})\\s*$')
              suspend:
                description: Set it to start no more backups. One that is under way goes on.
                type: boolean
              timeZone:
                description: The IANA zone whose clock the schedule follows. Defaults to UTC.
                maxLength: 64
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be an IANA zone, such as America/New_York
                  rule: timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
            required:
            - destination
            type: object
            x-kubernetes-validations:
            - fieldPath: .timeZone
              message: needs schedule
              rule: has(self.schedule) || !has(self.timeZone)
          status:
            default:
              observedGeneration: -1
            description: The last good backup, and the last run.
            properties:
              conditions:
                description: Ready is true once there is a backup, and for as long as no later run fails or has to wait for something.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastBackup:
                description: The newest backup that is whole and verified.
                properties:
                  bytes:
                    description: Their size, in bytes.
                    format: int64
                    minimum: 0
                    type: integer
                  files:
                    description: The number of its files.
                    format: int64
                    minimum: 0
                    type: integer
                  name:
                    description: What a restore calls it.
                    type: string
                  pruned:
                    description: How many older backups were deleted afterwards.
                    format: int64
                    minimum: 0
                    type: integer
                  sentBytes:
                    description: How many bytes were sent, since no earlier backup had them.
                    format: int64
                    minimum: 0
                    type: integer
                  time:
                    description: It has every write that was acknowledged before this time.
                    type: string
                required:
                - bytes
                - files
                - name
                - pruned
                - sentBytes
                - time
                type: object
              lastRun:
                description: The Job that is running, or that ran last.
                properties:
                  generation:
                    description: The generation of the spec that it was made from.
                    format: int64
                    type: integer
                  message:
                    description: The Job's message.
                    type: string
                  name:
                    description: The Job's name.
                    type: string
                  phase:
                    description: The Job's phase.
                    enum:
                    - Pending
                    - Running
                    - Succeeded
                    - Failed
                    - Cancelled
                    type: string
                  scheduleTime:
                    description: The time for which it was due.
                    format: date-time
                    type: string
                required:
                - generation
                - name
                - phase
                - scheduleTime
                type: object
              nextScheduleTime:
                description: When the next backup is due.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              overdueTime:
                description: When lastBackup will count as too old.
                format: date-time
                type: string
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: Backup
        type: object
    selectableFields:
    - jsonPath: .spec.pool
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
