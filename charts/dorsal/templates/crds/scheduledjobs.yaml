{{- if .Values.crds.install }}
# Generated from crds/src by scripts/generate-crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: scheduledjobs.dorsal.dev
spec:
  group: dorsal.dev
  names:
    categories:
    - dorsal
    kind: ScheduledJob
    plural: scheduledjobs
    shortNames:
    - sjob
    singular: scheduledjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.timeZone
      name: Timezone
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.lastScheduleTime
      name: Last run
      type: date
    - jsonPath: .status.lastRun.phase
      name: Outcome
      type: string
    - jsonPath: .status.lastSuccessfulTime
      name: Last success
      type: date
    - jsonPath: .status.nextScheduleTime
      name: Next run
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Makes a Job at each time of a schedule, as a CronJob does. Deleting it deletes its Jobs.
        properties:
          metadata:
            properties:
              name:
                maxLength: 52
                pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$
                type: string
            type: object
          spec:
            description: When to run what. Every field may change, and applies to the runs that follow.
            properties:
              concurrencyPolicy:
                default: Allow
                description: 'What to do when a run is due and the last has not ended: Allow both, Forbid the new one until then, or Replace the old one by cancelling it. Under Forbid and Replace, a triggered run waits for its turn and cancels nothing. Defaults to Allow.'
                enum:
                - Allow
                - Forbid
                - Replace
                type: string
              failedJobsHistoryLimit:
                default: 1
                description: How many failed or cancelled runs are kept. Defaults to 1.
                format: int64
                maximum: 2147483647
                minimum: 0
                type: integer
              jobTemplate:
                description: What each run is.
                properties:
                  metadata:
                    description: For each run's Job.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Its annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Its labels.
                        type: object
                    type: object
                  spec:
                    description: A Job's spec, without priority, cancel, suspend and stream. Runs have priority 4, and the parameters scheduled_time, in UTC, and scheduled_date, in timeZone. Its after may name other ScheduledJobs, and a run then waits for their latest run at or before its own time.
                    properties:
                      activeDeadlineSeconds:
                        description: How many seconds after status.startTime the Job fails as DeadlineExceeded, with nothing written. Later attempts and waits count too. So does a wait before that for a pool with no workers, or for a Job that is missing or can never succeed. By default there is no deadline.
                        format: int64
                        minimum: 1
                        type: integer
                      after:
                        default: []
                        description: Jobs in this namespace that must succeed first. This Job waits for one that does not exist yet, and fails as DependencyFailed if one fails.
                        items:
                          maxLength: 63
                          pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$
                          type: string
                        maxItems: 256
                        type: array
                      asOf:
                        description: Makes sql, mapReduce or export read every table as it was at a time such as 2026-03-02T09:30:00Z, at a commit's sequence number, or in a named snapshot. It may have parameters, as in $scheduled_time. Writes go to the present.
                        maxLength: 256
                        minLength: 1
                        minimum: 0
                        x-kubernetes-int-or-string: true
                      backoffLimit:
                        default: 6
                        description: How many new attempts may follow a lost coordinator. An error in the script itself is final. For a stream, the count starts again whenever it makes progress. Defaults to 6.
                        format: int64
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      export:
                        description: A query whose result is written to files in one of the pool's destinations.
                        properties:
                          destination:
                            description: One of the pool's destinations. The Job waits until the pool has it.
                            maxLength: 48
                            minLength: 1
                            type: string
                          format:
                            description: parquet or csv. By default a path that ends in .csv gives CSV, and any other gives Parquet.
                            enum:
                            - parquet
                            - csv
                            type: string
                          partitionBy:
                            description: Columns of the query. Each of their values gets a folder such as symbol=SPY, and they are left out of the files.
                            items:
                              maxLength: 64
                              minLength: 1
                              type: string
                            maxItems: 8
                            type: array
                          path:
                            description: The file within the destination or, with partitionBy, the folder. An earlier export there is replaced. It may have parameters, as in bars/$scheduled_date.parquet.
                            maxLength: 1024
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be within the destination, with no / at its start and no ..
                              rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                          sql:
                            description: A query. Temporary tables and views may come before it.
                            maxLength: 262144
                            type: string
                            x-kubernetes-validations:
                            - message: the script is empty
                              rule: self.trim() != ''
                        required:
                        - destination
                        - path
                        - sql
                        type: object
                      load:
                        description: Files from one of the pool's sources to add to a table. Each file is a subtask.
                        properties:
                          compression:
                            description: gzip, zstd, bzip2, zip or none. By default each file's extension tells.
                            enum:
                            - none
                            - gzip
                            - zstd
                            - bzip2
                            - zip
                            type: string
                          csv:
                            description: How to read the CSV files. Of these, header, columns, skipLines, nulls and keepEmptyRows are for sheets too.
                            properties:
                              columns:
                                description: The names of the cells, in order, in place of any header's.
                                items:
                                  maxLength: 64
                                  type: string
                                maxItems: 4096
                                minItems: 1
                                type: array
                              decimalMark:
                                description: A point or a comma.
                                maxLength: 1
                                minLength: 1
                                type: string
                              delimiter:
                                description: The character between cells. By default it is the one of comma, semicolon, tab and | that fits.
                                maxLength: 3
                                minLength: 1
                                type: string
                              encoding:
                                description: Such as windows-1252 or shift_jis. By default it is UTF-8, or what a byte-order mark says.
                                maxLength: 32
                                minLength: 1
                                type: string
                              escape:
                                description: The character before a quote within a quoted cell. Spark writes a backslash. By default such a quote is doubled.
                                maxLength: 1
                                minLength: 1
                                type: string
                              header:
                                description: Whether a line names the columns. If not, they are in the order of columns, or else the table's. Defaults to true.
                                type: boolean
                              keepEmptyRows:
                                description: Whether a line with only empty cells is a row of NULLs. By default it is no row.
                                type: boolean
                              keepSpaces:
                                description: Whether spaces around text with no quotes belong to the text. By default they are padding.
                                type: boolean
                              nulls:
                                description: What stands for NULL beside an empty cell, in place of the usual markers.
                                items:
                                  maxLength: 64
                                  type: string
                                maxItems: 64
                                type: array
                              quote:
                                description: The character around cells that hold a delimiter or a line break, or none if no cell is quoted. Defaults to a double quote.
                                maxLength: 4
                                minLength: 1
                                type: string
                              skipLines:
                                description: The number of lines before the header or the first row. By default a title above a header is found.
                                format: int64
                                maximum: 1000000
                                minimum: 0
                                type: integer
                              thousandsSeparator:
                                description: A comma, point, space, apostrophe or underscore. With a point, the decimal mark is a comma.
                                maxLength: 1
                                minLength: 1
                                type: string
                              timestampFormat:
                                description: Takes the place of the load's timestampFormat in CSV files.
                                maxLength: 128
                                minLength: 1
                                type: string
                            type: object
                          dateFormat:
                            description: How the values of DATE columns are written, such as %m/%d/%Y.
                            maxLength: 128
                            minLength: 1
                            type: string
                          epochUnit:
                            description: 's, ms, us or ns: a number in a timestamp column counts these since 1970 in UTC.'
                            enum:
                            - s
                            - ms
                            - us
                            - ns
                            type: string
                          format:
                            description: csv, json, parquet, feather or xlsx. By default each file's extension tells.
                            enum:
                            - csv
                            - json
                            - parquet
                            - feather
                            - xlsx
                            type: string
                          id:
                            description: A name for this load. If the table has taken a load of that name, nothing is loaded. It may have the Job's parameters, as a path may.
                            maxLength: 256
                            minLength: 1
                            type: string
                          jsonOrient:
                            description: 'How JSON files hold their rows, in the words of pandas: records, columns, index, split, table or values. JSON Lines is records. By default each file''s shape tells.'
                            enum:
                            - records
                            - columns
                            - index
                            - split
                            - table
                            - values
                            type: string
                          member:
                            description: The name of the file to read in each zip archive. An archive of one file needs none.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          paths:
                            description: Files within the source. A * or ? stays within one folder, and ** stands for any number of folders. A path that matches only folders stands for the files in them. Each path must match a file, and a file that several match is loaded once. A path may have the Job's parameters, as in ticks/$scheduled_date.csv or ticks/${scheduled_date:%Y%m%d}.csv.
                            items:
                              maxLength: 1024
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: must be within the source, with no / at its start and no ..
                                rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                            maxItems: 256
                            minItems: 1
                            type: array
                          replace:
                            description: A SQL condition. The rows that match it are swapped for those of the files, which must all match it. It may use the Job's parameters.
                            maxLength: 65536
                            minLength: 1
                            type: string
                          sheet:
                            description: The name of the sheet to read in each workbook. A workbook with one filled sheet needs none.
                            maxLength: 128
                            minLength: 1
                            type: string
                          skipUnknownColumns:
                            description: Whether to leave out the files' columns that the table lacks. By default they are an error.
                            type: boolean
                          source:
                            description: One of the pool's sources. The Job waits until the pool has it.
                            maxLength: 48
                            minLength: 1
                            type: string
                          table:
                            description: The PartitionTable, by its resource name or its SQL name. The Job waits until it exists.
                            maxLength: 63
                            minLength: 1
                            type: string
                          timeZone:
                            description: The IANA zone of timestamps that have no offset. With it, all are stored in UTC, also in a TIMESTAMP column.
                            maxLength: 64
                            minLength: 1
                            type: string
                          timestampFormat:
                            description: How timestamps are written, for strptime, such as %d/%m/%Y %H:%M. If it has no time of day, it is for dates too. By default the year must come first.
                            maxLength: 128
                            minLength: 1
                            type: string
                          waitForFiles:
                            description: Whether the Job waits while a path matches no file, where otherwise it would fail. It needs activeDeadlineSeconds, which ends the wait.
                            type: boolean
                        required:
                        - paths
                        - source
                        - table
                        type: object
                      mapReduce:
                        description: Python that runs beside each partition. The Job waits until its pool has python.enabled.
                        properties:
                          into:
                            description: A PartitionTable to which the final value, a table, is appended. Without it, that value is the Job's result.
                            maxLength: 63
                            minLength: 1
                            type: string
                          keepTogether:
                            description: Columns of the source. All rows that are equal in them reach the same call of map, in the order of the table's sortBy, or of the source's ORDER BY if it has one.
                            items:
                              maxLength: 64
                              minLength: 1
                              type: string
                            maxItems: 64
                            type: array
                          maxIterations:
                            description: Makes the Job run in rounds, at most this many. The module must then define initial(), and may define done(previous, current). map(table, value) gets the initial value, and later that of the round before.
                            format: int64
                            maximum: 100000
                            minimum: 1
                            type: integer
                          python:
                            description: A module that defines map(table), which gets a pyarrow.Table, and may define reduce(a, b) and final(value). The Job's parameters are in its global dict `parameters`.
                            maxLength: 262144
                            type: string
                            x-kubernetes-validations:
                            - message: the script is empty
                              rule: self.trim() != ''
                          replace:
                            description: A SQL condition. The rows of into that match it are swapped for the new rows, which must all match it. It may use the Job's parameters.
                            maxLength: 65536
                            minLength: 1
                            type: string
                          source:
                            description: A query. map is called with its rows from each partition.
                            maxLength: 262144
                            type: string
                            x-kubernetes-validations:
                            - message: the script is empty
                              rule: self.trim() != ''
                        required:
                        - python
                        - source
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .replace
                          message: needs into
                          rule: has(self.into) || !has(self.replace)
                      parallelism:
                        default: 2
                        description: The most threads that the Job uses on each worker, from 1 to 1024. It may be changed while the Job runs. Defaults to 2.
                        format: int64
                        maximum: 1024
                        minimum: 1
                        type: integer
                      parameters:
                        additionalProperties:
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          x-kubernetes-preserve-unknown-fields: true
                        default: {}
                        description: 'Values for the script''s $name placeholders: strings, numbers or booleans, but no lists or maps. They are bound as values, and never pasted into the text.'
                        maxProperties: 254
                        type: object
                      pool:
                        default: default
                        description: The WorkerPool in this namespace that runs the Job. The pool named default is made when it is first needed.
                        maxLength: 48
                        pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                        type: string
                      previewRows:
                        description: How many rows of the result, up to 100, to show in status.result.preview. Anyone who may see the Job can read them there. By default there is no preview.
                        format: int64
                        maximum: 100
                        minimum: 0
                        type: integer
                      sql:
                        description: The script. Statements run in order, later ones see earlier writes, and the last one gives the result. The Job waits for tables that do not exist yet. A Job has one of sql, load, mapReduce, export, backup, restore and stream.
                        maxLength: 262144
                        type: string
                        x-kubernetes-validations:
                        - message: the script is empty
                          rule: self.trim() != ''
                      ttlSecondsAfterFinished:
                        description: How many seconds after status.completionTime the Job is deleted, with its result. It stays while a Job that is after it has yet to start. It may be changed. By default the Job is kept. A GitOps tool applies a deleted Job again, and then it runs again.
                        format: int64
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .sql
                      message: a Job needs exactly one of sql, load, mapReduce, export
                      rule: '[has(self.sql), has(self.load), has(self.mapReduce), has(self.export)].exists_one(set, set)'
                    - fieldPath: .load.waitForFiles
                      message: needs activeDeadlineSeconds, or a file that never comes would be awaited for ever
                      rule: '!has(self.load) || !has(self.load.waitForFiles) || !self.load.waitForFiles || has(self.activeDeadlineSeconds)'
                    - fieldPath: .asOf
                      message: it applies only to sql, mapReduce and export
                      rule: '!has(self.asOf) || has(self.sql) || has(self.mapReduce) || has(self.export)'
                    - fieldPath: .parameters
                      message: YAML reads a plain name such as n, y, on or off as true or false; quote it
                      rule: '!dyn(self).parameters[?''true''].hasValue() && !dyn(self).parameters[?''false''].hasValue()'
                    - fieldPath: .parameters
                      message: scheduled_time and scheduled_date are set for each run
                      rule: '!dyn(self).parameters[?''scheduled_time''].hasValue() && !dyn(self).parameters[?''scheduled_date''].hasValue()'
                required:
                - spec
                type: object
              schedule:
                description: Minute, hour, day of the month, month and day of the week, as in 30 2 * * 1-5, or a name such as @daily. Sunday is 0. If both days are restricted, either may match.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: needs five fields, as in 30 2 * * 1-5, or a name such as @daily; a zone goes in timeZone
                  rule: self.matches('^\\s*(@[a-z]+|[^\\s=]+(\\s+\\S+){4})\\s*$')
              startingDeadlineSeconds:
                description: A run that cannot be made within so many seconds of its time is left out. By default the latest missed run is made however late.
                format: int64
                maximum: 2147483647
                minimum: 0
                type: integer
              successfulJobsHistoryLimit:
                default: 3
                description: How many succeeded runs are kept, with their results. Defaults to 3.
                format: int64
                maximum: 2147483647
                minimum: 0
                type: integer
              suspend:
                default: false
                description: Makes no runs, and leaves alone those that have started. Defaults to false.
                type: boolean
              timeZone:
                description: An IANA zone, such as America/New_York. A time that its clocks skip runs once, when they have changed, and one that they repeat runs the first time. Defaults to UTC.
                maxLength: 64
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be an IANA zone, such as America/New_York
                  rule: timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
            required:
            - jobTemplate
            - schedule
            type: object
          status:
            default:
              observedGeneration: -1
            description: The last run and the next.
            properties:
              active:
                description: The runs that have not ended.
                items:
                  description: LocalObjectReference contains enough information to let you locate the referenced object inside the same namespace.
                  properties:
                    name:
                      description: 'Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                      type: string
                  required:
                  - name
                  type: object
                type: array
              conditions:
                description: Ready is true while the schedule is followed or suspended. Its message says what comes next.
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
              lastRun:
                description: That run.
                properties:
                  name:
                    description: The Job's name.
                    type: string
                  phase:
                    description: Its phase when it was last seen.
                    enum:
                    - Pending
                    - Running
                    - Succeeded
                    - Failed
                    - Cancelled
                    type: string
                required:
                - name
                - phase
                type: object
              lastScheduleTime:
                description: The time for which the last run was made. Runs from `dorsal trigger` do not count.
                format: date-time
                type: string
              lastSuccessfulTime:
                description: When a run last succeeded.
                format: date-time
                type: string
              nextScheduleTime:
                description: When the next run is due, unless the schedule is suspended or wrong.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              schedule:
                description: The schedule and zone that are followed.
                type: string
              scheduleSince:
                description: Since when. No run is made for an earlier time.
                format: date-time
                type: string
              succeeded:
                description: The times for which a run has succeeded, as the latest 100 ranges. A ScheduledJob that is after this one looks here.
                items:
                  description: Times of the schedule that follow each other.
                  properties:
                    from:
                      description: The first time.
                      format: date-time
                      type: string
                    to:
                      description: The last time.
                      format: date-time
                      type: string
                  required:
                  - from
                  - to
                  type: object
                type: array
              triggers:
                description: How far each `dorsal trigger` has come, for those that are under way and some that have ended.
                items:
                  description: The latest run of one `dorsal trigger`. The trigger has ended if that run has.
                  properties:
                    id:
                      description: The name of the first run.
                      type: string
                    message:
                      description: What it waits for, or why it failed.
                      type: string
                    number:
                      description: Which of the runs this is, from 1.
                      format: int64
                      minimum: 0
                      type: integer
                    phase:
                      description: Its phase, once it has been seen. A run that is deleted before it ends counts as Cancelled.
                      enum:
                      - Pending
                      - Running
                      - Succeeded
                      - Failed
                      - Cancelled
                      type: string
                    run:
                      description: The run's name.
                      type: string
                    time:
                      description: The time for which it was made.
                      format: date-time
                      type: string
                    total:
                      description: How many runs were asked for.
                      format: int64
                      minimum: 0
                      type: integer
                    until:
                      description: The time of the last of them.
                      format: date-time
                      type: string
                  required:
                  - id
                  - number
                  - run
                  - time
                  - total
                  - until
                  type: object
                type: array
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: ScheduledJob
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.jobTemplate.spec.after
          message: a ScheduledJob cannot be after itself
          rule: '!(self.metadata.name in self.spec.jobTemplate.spec.after)'
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
