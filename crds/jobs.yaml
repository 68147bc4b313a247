# Generated from crds/src by scripts/generate-crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.dorsal.dev
spec:
  group: dorsal.dev
  names:
    categories:
    - dorsal
    kind: Job
    plural: jobs
    shortNames:
    - djob
    singular: job
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Complete")].reason
      name: Reason
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.progress
      name: Subtasks
      type: string
    - jsonPath: .status.result.rows
      name: Rows
      type: integer
    - jsonPath: .status.duration
      name: Duration
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.stream.lagSeconds
      name: Lag
      priority: 1
      type: integer
    - jsonPath: .spec.pool
      name: Pool
      priority: 1
      type: string
    - jsonPath: .status.coordinator
      name: Coordinator
      priority: 1
      type: string
    - jsonPath: .status.attempts
      name: Attempts
      priority: 1
      type: integer
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Work for a pool: a SQL script, a load, Python, an export, a backup or a restore, which run once as one transaction, or a stream. Call it djob in kubectl, where job means batch/v1.'
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$
                type: string
            type: object
          spec:
            description: What to run. Only priority, parallelism, ttlSecondsAfterFinished, cancel, suspend and most of stream may change.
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
                x-kubernetes-validations:
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: self == oldSelf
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
                x-kubernetes-validations:
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: self == oldSelf
              backup:
                description: Makes one backup of the pool. A Backup resource makes such Jobs.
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
                  path:
                    description: The folder within the destination. Backups in one folder share their files, so only one pool may write there.
                    maxLength: 512
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be within the destination, with no / at its start and no ..
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                required:
                - destination
                - path
                type: object
                x-kubernetes-validations:
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: '[self] == [oldSelf]'
              cancel:
                default: false
                description: Set it to stop the Job, which then writes nothing beyond what it has already committed. It cannot be unset.
                type: boolean
                x-kubernetes-validations:
                - message: a cancelled Job cannot be resumed
                  rule: self || !oldSelf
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
                x-kubernetes-validations:
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: '[self] == [oldSelf]'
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
                x-kubernetes-validations:
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: '[self] == [oldSelf]'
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
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: '[self] == [oldSelf]'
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
                maxProperties: 256
                type: object
              pool:
                default: default
                description: The WorkerPool in this namespace that runs the Job. The pool named default is made when it is first needed.
                maxLength: 48
                pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              previewRows:
                description: How many rows of the result, up to 100, to show in status.result.preview. Anyone who may see the Job can read them there. By default there is no preview.
                format: int64
                maximum: 100
                minimum: 0
                type: integer
              priority:
                default: 4
                description: From 0 to 9; higher is admitted first, waits for no lower Job to end, and gets more of the CPU. It may be changed while the Job runs. Defaults to 4.
                format: int64
                maximum: 9
                minimum: 0
                type: integer
              restore:
                description: Copies one table from a backup into a new table.
                properties:
                  backup:
                    description: The backup's name, such as 20260302T020000Z. Defaults to the newest.
                    maxLength: 64
                    minLength: 1
                    type: string
                  into:
                    description: The new table. No table or view may have this name yet.
                    maxLength: 63
                    minLength: 1
                    type: string
                  path:
                    description: The folder there that the backups were written to.
                    maxLength: 512
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be within the source, with no / at its start and no ..
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                  source:
                    description: One of the pool's sources, or else one of its destinations.
                    maxLength: 48
                    minLength: 1
                    type: string
                  table:
                    description: The table in the backup.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - into
                - path
                - source
                - table
                type: object
                x-kubernetes-validations:
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: '[self] == [oldSelf]'
              scheduledBy:
                description: Set on the runs of a ScheduledJob, to its name. It fixes the priority at 4.
                maxLength: 52
                type: string
              sql:
                description: The script. Statements run in order, later ones see earlier writes, and the last one gives the result. The Job waits for tables that do not exist yet. A Job has one of sql, load, mapReduce, export, backup, restore and stream.
                maxLength: 262144
                type: string
                x-kubernetes-validations:
                - message: the script is empty
                  rule: self.trim() != ''
                - message: cannot change; delete the Job and apply it again, or give it a new name
                  rule: self == oldSelf
              stream:
                description: A query whose result is kept up to date in another table. It runs until it is cancelled, and each batch is one transaction.
                properties:
                  emit:
                    description: OnClose writes a window when it closes, or when the table has been quiet for window.idle. Live keeps open windows current as rows arrive. Defaults to OnClose.
                    enum:
                    - OnClose
                    - Live
                    type: string
                  into:
                    description: The PartitionTable that takes the query's rows. It cannot change.
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: cannot change; delete the Job and apply it again, or give it a new name
                      rule: '[self] == [oldSelf]'
                  mode:
                    description: Update keeps the output equal to the query's result, whatever is corrected in the table. Append reads only appended rows, and never takes output back. Defaults to Update, but a stream that began in a release without this field is Append until it is edited.
                    enum:
                    - Update
                    - Append
                    type: string
                  sql:
                    description: A query that reads the table, and may look up rows in other tables. An edit rebuilds the output.
                    maxLength: 262144
                    type: string
                    x-kubernetes-validations:
                    - message: the query is empty
                      rule: self.trim() != ''
                  start:
                    default: Earliest
                    description: Earliest begins with the rows that the table has. Latest begins with the changes that are made once the Job is Ready. It cannot change. Defaults to Earliest.
                    enum:
                    - Earliest
                    - Latest
                    type: string
                    x-kubernetes-validations:
                    - message: cannot change; delete the Job and apply it again, or give it a new name
                      rule: '[self] == [oldSelf]'
                  table:
                    description: The PartitionTable to follow, by its resource name or its SQL name. It cannot change.
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: cannot change; delete the Job and apply it again, or give it a new name
                      rule: '[self] == [oldSelf]'
                  window:
                    description: Divides the rows into windows of time. Without it, the query must treat each row by itself, unless mode is Append. An edit rebuilds the output.
                    properties:
                      column:
                        description: The TIMESTAMP or TIMESTAMPTZ column that has each row's time. The query also gets the columns window_start and window_end.
                        maxLength: 64
                        minLength: 1
                        type: string
                      idle:
                        description: Open windows are written once the table has had no change for this long. Defaults to 5s.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                      lateness:
                        default: 0s
                        description: A window closes when a row arrives whose time is this far past the window's end. Defaults to 0s.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                      lookback:
                        description: The query also sees the windows of this much time before each window that it writes, for lag, moving averages and ASOF JOIN. Defaults to 0s.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                      offset:
                        description: Windows are counted from this long after midnight on 1 January 1970, such as 9h30m or -7h. Defaults to 0s.
                        maxLength: 40
                        minLength: 2
                        pattern: ^-?([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                      size:
                        description: The length of each window, such as 500ms, 1m or 1h30m.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be longer than nothing
                          rule: self.matches('[1-9]')
                      slide:
                        description: The time from one window's start to the next. Less than size gives overlapping windows, and more leaves gaps between them. Defaults to size.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be longer than nothing
                          rule: self.matches('[1-9]')
                      timeZone:
                        description: The IANA zone whose clock the windows follow. A TIMESTAMP is taken to be in UTC. Defaults to UTC.
                        maxLength: 64
                        minLength: 1
                        type: string
                    required:
                    - column
                    - size
                    type: object
                required:
                - into
                - sql
                - table
                type: object
                x-kubernetes-validations:
                - fieldPath: .emit
                  message: it applies only to a stream with a window
                  rule: has(self.window) || !has(self.emit)
                - fieldPath: .mode
                  message: Append writes each window once, when it closes, so it takes neither emit nor window.idle
                  rule: '!has(self.mode) || self.mode != ''Append'' || !(has(self.emit) || has(self.window) && has(self.window.idle))'
                - fieldPath: .into
                  message: a stream cannot write to the table that it follows, which would be a cycle
                  rule: self.into != self.table
              suspend:
                description: Set it to pause a stream, which keeps its place and catches up when this is unset.
                type: boolean
              ttlSecondsAfterFinished:
                description: How many seconds after status.completionTime the Job is deleted, with its result. It stays while a Job that is after it has yet to start. It may be changed. By default the Job is kept. A GitOps tool applies a deleted Job again, and then it runs again.
                format: int64
                minimum: 0
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .sql
              message: a Job needs exactly one of sql, load, mapReduce, export, backup, restore, stream
              rule: '[has(self.sql), has(self.load), has(self.mapReduce), has(self.export), has(self.backup), has(self.restore), has(self.stream)].exists_one(set, set)'
            - fieldPath: .load.waitForFiles
              message: needs activeDeadlineSeconds, or a file that never comes would be awaited for ever
              rule: '!has(self.load) || !has(self.load.waitForFiles) || !self.load.waitForFiles || has(self.activeDeadlineSeconds)'
            - fieldPath: .asOf
              message: it applies only to sql, mapReduce and export
              rule: '!has(self.asOf) || has(self.sql) || has(self.mapReduce) || has(self.export)'
            - fieldPath: .parameters
              message: YAML reads a plain name such as n, y, on or off as true or false; quote it
              rule: '!dyn(self).parameters[?''true''].hasValue() && !dyn(self).parameters[?''false''].hasValue()'
            - fieldPath: .priority
              message: the runs of a ScheduledJob always have priority 4
              rule: '!has(self.scheduledBy) || self.priority == 4'
            - fieldPath: .previewRows
              message: a stream has no result to show
              rule: '!has(self.stream) || !has(self.previewRows)'
            - fieldPath: .suspend
              message: only a stream can be suspended
              rule: has(self.stream) || !has(self.suspend) || !self.suspend
            - fieldPath: .load
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.load) == has(oldSelf.load)
            - fieldPath: .mapReduce
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.mapReduce) == has(oldSelf.mapReduce)
            - fieldPath: .export
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.export) == has(oldSelf.export)
            - fieldPath: .backup
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.backup) == has(oldSelf.backup)
            - fieldPath: .restore
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.restore) == has(oldSelf.restore)
            - fieldPath: .stream
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.stream) == has(oldSelf.stream)
            - fieldPath: .activeDeadlineSeconds
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.activeDeadlineSeconds) == has(oldSelf.activeDeadlineSeconds) && (!has(self.activeDeadlineSeconds) || self.activeDeadlineSeconds == oldSelf.activeDeadlineSeconds)
            - fieldPath: .asOf
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.asOf) == has(oldSelf.asOf) && (!has(self.asOf) || self.asOf == oldSelf.asOf)
            - fieldPath: .previewRows
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.previewRows) == has(oldSelf.previewRows) && (!has(self.previewRows) || self.previewRows == oldSelf.previewRows)
            - fieldPath: .scheduledBy
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: has(self.scheduledBy) == has(oldSelf.scheduledBy) && (!has(self.scheduledBy) || self.scheduledBy == oldSelf.scheduledBy)
            - fieldPath: .parameters
              message: cannot change; delete the Job and apply it again, or give it a new name
              rule: '[dyn(self).parameters] == [dyn(oldSelf).parameters]'
          status:
            default:
              observedGeneration: -1
            description: How far the Job has come, and its result.
            properties:
              attempts:
                default: 0
                description: The number of attempts so far. One that only found it had to wait does not count, nor one that a drain or a rollout cut short.
                format: int64
                minimum: 0
                type: integer
              backup:
                description: What a backup has made.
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
              completionTime:
                description: When the Job reached its final phase.
                format: date-time
                type: string
              conditions:
                description: Complete and Failed, as in batch/v1; a cancelled Job is Failed with the reason Cancelled. Reconciling and Stalled say the same to tools that use kstatus. A stream is Ready while it follows its table.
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
              coordinator:
                description: The worker pod that plans the Job, sends out its subtasks and commits it.
                type: string
              coordinatorInstance:
                description: The uid and restart count of the coordinator's pod when the Job was bound to it.
                type: string
              duration:
                description: The time from startTime to completionTime, as in 1m 5s.
                type: string
              forgivenAttempts:
                description: A stream's attempts before the last one that made progress. They do not count toward backoffLimit.
                format: int64
                minimum: 0
                type: integer
              load:
                description: What a load has read so far. None of it is in the table until the Job succeeds.
                properties:
                  bytes:
                    description: The size of those files, in bytes.
                    format: int64
                    minimum: 0
                    type: integer
                  files:
                    description: The files that have been read to their end.
                    format: int64
                    minimum: 0
                    type: integer
                  notes:
                    description: The first few things to know that are no errors, such as a column that a file lacks.
                    items:
                      type: string
                    type: array
                  repeated:
                    description: Whether the table had taken a load with this id already, so that nothing was loaded.
                    type: boolean
                  replacedRows:
                    description: The rows that replace took out.
                    format: int64
                    minimum: 0
                    type: integer
                  rows:
                    description: The rows read, also from files that are still being read.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - bytes
                - files
                - repeated
                - replacedRows
                - rows
                type: object
              lostRunner:
                description: Set once a mapReduce has had to start again because a Python runner died. The second time, the Job fails.
                type: boolean
              message:
                description: What the Job is waiting for or doing, or why it failed. It quotes no row; `dorsal logs` has the whole error.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                default: Pending
                description: Pending, Running, Succeeded, Failed or Cancelled. The last three are final.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                - Cancelled
                type: string
              progress:
                description: The completed subtasks and all so far, as in 12/20, and the round of an iterative mapReduce.
                type: string
              result:
                description: What the script's last statement gave. `dorsal result` fetches all of it.
                properties:
                  preview:
                    description: The first rows, as a text table, if spec.previewRows asks for any.
                    type: string
                  rows:
                    description: The number of rows in the whole result.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - rows
                type: object
              snapshot:
                description: The sequence number of the commit as of which the Job read its tables. A Job with this as its asOf reads the same rows, for as long as the tables' history or a named snapshot keeps them.
                format: int64
                minimum: 0
                type: integer
              startTime:
                description: When the Job was first bound to a coordinator.
                format: date-time
                type: string
              stopReason:
                description: Set when the coordinator is to end the Job rather than run it. The Job still succeeds if an earlier attempt committed.
                enum:
                - BackoffLimitExceeded
                - DeadlineExceeded
                type: string
              stream:
                description: How far a stream has come.
                properties:
                  batches:
                    description: The batches committed.
                    format: int64
                    minimum: 0
                    type: integer
                  closedUntil:
                    description: All windows before this time have closed.
                    type: string
                  lagRows:
                    description: The rows added to or removed from the table, and not read yet.
                    format: int64
                    minimum: 0
                    type: integer
                  lagSeconds:
                    description: For how long the oldest work that the stream could do has waited. It is 0 when there is none.
                    format: int64
                    minimum: 0
                    type: integer
                  lateRows:
                    description: The rows left out because their time is NULL, or because their window can no longer be written.
                    format: int64
                    minimum: 0
                    type: integer
                  mode:
                    description: 'The mode in force: Update or Append.'
                    enum:
                    - Update
                    - Append
                    type: string
                  readRows:
                    description: The added and removed rows that the stream has read, late ones included.
                    format: int64
                    minimum: 0
                    type: integer
                  rebuilding:
                    description: Whether the stream is computing its output anew. Readers see the old output meanwhile.
                    type: boolean
                  suspended:
                    description: Whether spec.suspend has paused the stream.
                    type: boolean
                  writtenRows:
                    description: The rows written to `into`, including those that replaced earlier ones.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - batches
                - lagRows
                - lagSeconds
                - lateRows
                - readRows
                - writtenRows
                type: object
              subtasks:
                description: The subtasks of the current attempt. There is about one for each partition that a scan reads, and one for each file of a load.
                properties:
                  byWorker:
                    additionalProperties:
                      format: int64
                      minimum: 0
                      type: integer
                    description: Completed subtasks by the pod that ran them.
                    type: object
                  completed:
                    description: Subtasks whose output was used. Each counts once, however often it ran.
                    format: int64
                    minimum: 0
                    type: integer
                  retried:
                    description: How often a subtask was sent to another replica, or ran again because its output was lost.
                    format: int64
                    minimum: 0
                    type: integer
                  round:
                    description: For a mapReduce with maxIterations, the round that is running or ran last. The first is 1.
                    format: int64
                    minimum: 0
                    type: integer
                  takenOver:
                    description: Completed subtasks that did not have to run, since an earlier attempt had left their output.
                    format: int64
                    minimum: 0
                    type: integer
                  total:
                    description: Subtasks started so far. It grows as a script moves on.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - byWorker
                - completed
                - retried
                - total
                type: object
              waitingFor:
                description: What a coordinator found missing when it handed the Job back.
                properties:
                  retryTime:
                    description: The Job is not admitted again before this time.
                    format: date-time
                    type: string
                  tables:
                    description: The PartitionTables that every serving worker must know first.
                    items:
                      type: string
                    type: array
                required:
                - retryTime
                type: object
              writes:
                description: Whether the script changes a table. A coordinator notes it once the Job has run for a second.
                type: boolean
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: Job
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.after
          message: a Job cannot be after itself
          rule: '!(self.metadata.name in self.spec.after)'
    selectableFields:
    - jsonPath: .spec.pool
    - jsonPath: .status.phase
    - jsonPath: .status.coordinator
    served: true
    storage: true
    subresources:
      status: {}
