# Generated from crds/src by scripts/generate-crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: partitiontables.dorsal.dev
spec:
  group: dorsal.dev
  names:
    categories:
    - dorsal
    kind: PartitionTable
    plural: partitiontables
    shortNames:
    - ptable
    singular: partitiontable
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.rows
      name: Rows
      type: integer
    - jsonPath: .status.partitions
      name: Partitions
      type: integer
    - jsonPath: .spec.replicationFactor
      name: Replication
      type: integer
    - jsonPath: .status.underReplicated
      name: Under-replicated
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.pool
      name: Pool
      priority: 1
      type: string
    - jsonPath: .status.unavailable
      name: Unavailable
      priority: 1
      type: integer
    - jsonPath: .status.bytes
      name: Bytes
      priority: 1
      type: integer
    - jsonPath: .status.historyBytes
      name: History
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A table whose rows are divided into partitions and replicated over a pool's workers. Its SQL name is the resource's name, with - read as _. By default deleting the resource keeps the rows, and applying it again adopts them.
        properties:
          metadata:
            properties:
              name:
                maxLength: 112
                pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9-]+)?$
                type: string
            type: object
          spec:
            description: The table's columns and layout. Columns may be appended, widened, renamed and dropped, bounds and lists may be appended, and key, replicationFactor, deletionPolicy, retention and history may change. Everything else is fixed.
            properties:
              columns:
                description: The columns, in order. Nullable ones may be appended; earlier rows hold NULL there.
                items:
                  description: One column of the table.
                  properties:
                    name:
                      description: The column's name. In SQL, a name with capitals or spaces needs double quotes.
                      maxLength: 64
                      minLength: 1
                      type: string
                    nullable:
                      default: true
                      description: Whether the column may hold NULL. Defaults to true.
                      type: boolean
                    renamedFrom:
                      description: The name that the column had before. The column keeps its place and its values.
                      maxLength: 64
                      minLength: 1
                      type: string
                    type:
                      description: BOOLEAN, SMALLINT, INTEGER, BIGINT, REAL, DOUBLE, DECIMAL(p,s), VARCHAR, BYTEA, DATE, TIME, TIMESTAMP or TIMESTAMPTZ, in any letter case. Times have nanoseconds. A number's type may change to one that holds all its values.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be BOOLEAN, SMALLINT, INTEGER, BIGINT, REAL, DOUBLE, VARCHAR, BYTEA, DATE, TIME, TIMESTAMP, TIMESTAMPTZ, or DECIMAL(p,s) with p from 1 to 38 and s from 0 to p; inside {}, quote a DECIMAL(p,s)
                        rule: self.lowerAscii() in ['boolean', 'smallint', 'integer', 'bigint', 'real', 'double', 'varchar', 'bytea', 'date', 'time', 'timestamp', 'timestamptz'] || self.matches('^(?i)decimal *[(] *([1-9]|[12][0-9]|3[0-8]) *, *[0-9]{1,2} *[)]$') && int(self.find('[0-9]+')) >= int(self.findAll('[0-9]+')[1])
                      - message: can change only to a type that holds all its values exactly
                        rule: 'self.lowerAscii() == oldSelf.lowerAscii() || (oldSelf + '' '' + self).matches(''^(?i)(smallint (integer|bigint|real|double)|integer (bigint|double)|real double)$'') || self.contains('','') && (oldSelf.contains('','') ? int(self.findAll(''[0-9]+'')[1]) >= int(oldSelf.findAll(''[0-9]+'')[1]) && int(self.find(''[0-9]+'')) - int(self.findAll(''[0-9]+'')[1]) >= int(oldSelf.find(''[0-9]+'')) - int(oldSelf.findAll(''[0-9]+'')[1]) : oldSelf.matches(''^(?i)(smallint|integer|bigint)$'') && int(self.find(''[0-9]+'')) - int(self.findAll(''[0-9]+'')[1]) >= {''smallint'': 5, ''integer'': 10, ''bigint'': 19}[oldSelf.lowerAscii()])'
                  required:
                  - name
                  - type
                  type: object
                maxItems: 1024
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              createdBy:
                description: Only the operator sets it, on a resource named TABLE.POOL that shows a table made in SQL. It is the user who made the table. Editing or deleting such a resource does nothing to the table.
                type: string
              deletionPolicy:
                default: Retain
                description: What deleting this resource does to the rows. Retain keeps them, and applying the table again adopts them. Delete drops the table, which RESTORE TABLE can undo within its history. Defaults to Retain.
                enum:
                - Retain
                - Delete
                type: string
              droppedColumns:
                description: The columns that the table has lost. To drop a column, take it out of columns and name it here. Its values can be read only as of an earlier time.
                items:
                  maxLength: 64
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              history:
                description: For how long the table can be read as it was, and restored, such as 90m or 7d. Removed rows take space for that long. With 0s they go at once. Defaults to 24h.
                maxLength: 30
                type: string
                x-kubernetes-validations:
                - message: must be a length of time such as 90m, 24h or 7d, or 0s for no history
                  rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
              key:
                description: With a key, the table has one row for each value of the key's columns, however often that is written.
                properties:
                  columns:
                    description: The key's columns. They must include every column of partitionBy, and may not hold NULL.
                    items:
                      maxLength: 64
                      minLength: 1
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  keep:
                    default: Last
                    description: 'Which row stays when a key is written again: Last, the new one, or First, the old one. Defaults to Last.'
                    enum:
                    - Last
                    - First
                    type: string
                required:
                - columns
                type: object
              partitionBy:
                default: []
                description: Up to three levels, of which at most one is a Hash. With none, the table is one partition.
                items:
                  description: One way of dividing the rows. A partition is the rows that agree at every level.
                  properties:
                    bounds:
                      description: 'For Range: ascending bounds, as quoted strings. Each partition holds [low, high). Bounds may be appended.'
                      items:
                        maxLength: 64
                        type: string
                      maxItems: 1024
                      minItems: 2
                      type: array
                      x-kubernetes-list-type: set
                    buckets:
                      description: 'For Hash: the number of buckets.'
                      format: int64
                      maximum: 65536
                      minimum: 1
                      type: integer
                    column:
                      description: The column whose value decides the partition. A row with NULL there fails its write.
                      maxLength: 64
                      minLength: 1
                      type: string
                    lists:
                      description: 'For List: the values of each partition, as quoted strings. Lists may be appended.'
                      items:
                        items:
                          maxLength: 64
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                      maxItems: 64
                      minItems: 1
                      type: array
                    timeZone:
                      description: 'For a unit on a timestamp: the IANA zone in which units begin. Defaults to UTC. A TIMESTAMP is then taken to be in UTC.'
                      maxLength: 64
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IANA time zone, such as America/New_York
                        rule: self.matches('^[A-Z][A-Za-z0-9/_+-]*$') && self != 'Local'
                      - message: must be an IANA time zone, such as America/New_York
                        rule: timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                    type:
                      description: Value makes a partition for each value, Hash for each bucket, Range for each pair of neighbouring bounds, and List for each list.
                      enum:
                      - Value
                      - Hash
                      - Range
                      - List
                      type: string
                    unit:
                      description: 'For Value on a date or timestamp: one partition for each Hour, Day, Month or Year.'
                      enum:
                      - Hour
                      - Day
                      - Month
                      - Year
                      type: string
                  required:
                  - column
                  - type
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .buckets
                    message: a Hash level needs buckets, and no other may have them
                    rule: has(self.buckets) == (self.type == 'Hash')
                  - fieldPath: .bounds
                    message: a Range level needs bounds, and no other may have them
                    rule: has(self.bounds) == (self.type == 'Range')
                  - fieldPath: .lists
                    message: a List level needs lists, and no other may have them
                    rule: has(self.lists) == (self.type == 'List')
                  - fieldPath: .unit
                    message: only a Value level has a unit
                    rule: '!has(self.unit) || self.type == ''Value'''
                  - fieldPath: .timeZone
                    message: timeZone needs a unit
                    rule: '!has(self.timeZone) || has(self.unit)'
                maxItems: 3
                type: array
                x-kubernetes-validations:
                - message: at most one level may be a Hash
                  rule: self.filter(l, l.type == 'Hash').size() <= 1
                - message: the only change allowed is to append bounds or lists
                  rule: self.size() == oldSelf.size() && self.all(i, l, has(l.type) == has(oldSelf[i].type) && (!has(l.type) || l.type == oldSelf[i].type) && has(l.unit) == has(oldSelf[i].unit) && (!has(l.unit) || l.unit == oldSelf[i].unit) && has(l.timeZone) == has(oldSelf[i].timeZone) && (!has(l.timeZone) || l.timeZone == oldSelf[i].timeZone) && has(l.buckets) == has(oldSelf[i].buckets) && (!has(l.buckets) || l.buckets == oldSelf[i].buckets) && (!has(oldSelf[i].bounds) || has(l.bounds) && l.bounds.size() >= oldSelf[i].bounds.size() && oldSelf[i].bounds.all(j, old, [old] == [l.bounds[j]])) && (!has(oldSelf[i].lists) || has(l.lists) && l.lists.size() >= oldSelf[i].lists.size() && oldSelf[i].lists.all(j, old, [old] == [l.lists[j]])))
              partitionRows:
                description: 'For a table with no partitionBy and no key: a new partition starts after about this many rows, in their order of arrival. This spreads a table over the pool when no column suits.'
                format: int64
                maximum: 1000000000
                minimum: 1000
                type: integer
              pool:
                default: default
                description: The WorkerPool in this namespace that stores the rows. The pool named default is made when it is first needed.
                maxLength: 48
                pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              replicationFactor:
                default: 2
                description: How many workers hold each partition, from 1 to 5. Defaults to 2.
                format: int64
                maximum: 5
                minimum: 1
                type: integer
              retention:
                description: Deletes old rows, soon after midnight in UTC and whenever such rows are written. By default all rows are kept.
                properties:
                  column:
                    description: A DATE, TIMESTAMP or TIMESTAMPTZ column. A row with NULL there is kept.
                    maxLength: 64
                    minLength: 1
                    type: string
                  days:
                    description: The whole days before today, in UTC, whose rows are kept. Older rows are deleted.
                    format: int64
                    maximum: 36500
                    minimum: 1
                    type: integer
                required:
                - column
                - days
                type: object
              sortBy:
                default: []
                description: The columns by which each file of a partition is sorted. Ties keep their order of arrival.
                items:
                  maxLength: 64
                  minLength: 1
                  type: string
                maxItems: 16
                type: array
            required:
            - columns
            type: object
            x-kubernetes-validations:
            - fieldPath: .droppedColumns
              message: names a column that is still in spec.columns
              rule: '!has(self.droppedColumns) || self.columns.all(c, !(c.name in self.droppedColumns) && !(has(c.renamedFrom) && c.renamedFrom in self.droppedColumns))'
            - fieldPath: .partitionRows
              message: cannot be combined with partitionBy or key
              rule: '!has(self.partitionRows) || self.partitionBy.size() == 0 && !has(self.key)'
            - fieldPath: .sortBy
              message: names a column that is not in spec.columns
              rule: self.sortBy.all(name, self.columns.exists(c, c.name == name))
            - fieldPath: .retention
              message: must name a DATE, TIMESTAMP or TIMESTAMPTZ column
              rule: '!has(self.retention) || self.columns.exists(c, c.name == self.retention.column && c.type.lowerAscii() in [''date'', ''timestamp'', ''timestamptz''])'
            - fieldPath: .key
              message: names a column that is not in spec.columns
              rule: '!has(self.key) || self.key.columns.all(name, self.columns.exists(c, c.name == name))'
            - fieldPath: .key
              message: must include every column of partitionBy, so that all rows of one key are in one partition
              rule: '!has(self.key) || self.partitionBy.all(l, l.column in self.key.columns)'
            - fieldPath: .partitionBy
              message: a level's column is not in spec.columns
              rule: self.partitionBy.all(l, self.columns.exists(c, c.name == l.column))
            - fieldPath: .partitionBy
              message: a unit needs a DATE, TIMESTAMP or TIMESTAMPTZ column
              rule: self.partitionBy.all(l, !has(l.unit) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(smallint|integer|bigint|real|double|decimal.*|boolean|varchar|bytea|time)$')))
            - fieldPath: .partitionBy
              message: a timeZone, or the unit Hour, needs a TIMESTAMP or TIMESTAMPTZ column
              rule: self.partitionBy.all(l, !(has(l.timeZone) || has(l.unit) && l.unit == 'Hour') || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(date)$')))
            - fieldPath: .partitionBy
              message: bounds must be whole numbers, to match their column's type
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(smallint|integer|bigint)$')) || l.bounds.all(v, v.matches('^([+-]?[0-9]+)$')))
            - fieldPath: .partitionBy
              message: bounds must be decimal numbers, to match their column's type
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(decimal.*)$')) || l.bounds.all(v, v.matches('^([+-]?[0-9]*[.]?[0-9]+)$')))
            - fieldPath: .partitionBy
              message: bounds must be numbers, to match their column's type
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(real|double)$')) || l.bounds.all(v, v.matches('^((?i)[+-]?(inf(inity)?|([0-9]+[.]?|[.][0-9])[0-9]*(e[+-]?[0-9]+)?))$')))
            - fieldPath: .partitionBy
              message: bounds must be true or false, to match their column's type
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(boolean)$')) || l.bounds.all(v, v.matches('^((?i)true|false)$')))
            - fieldPath: .partitionBy
              message: bounds must be dates such as 2024-03-01, to match their column's type
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(date)$')) || l.bounds.all(v, v.matches('^([0-9]{4}-(0[1-9]|1[0-2])-[0-3][0-9])$')))
            - fieldPath: .partitionBy
              message: bounds must be times such as 09:30:00, to match their column's type
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(time)$')) || l.bounds.all(v, v.matches('^([0-2][0-9]:[0-5][0-9](:[0-9.]+)?)$')))
            - fieldPath: .partitionBy
              message: bounds must be timestamps such as 2024-03-01T09:30:00, to match their column's type
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(timestamp|timestamptz)$')) || l.bounds.all(v, v.matches('^([0-9]{4}-[01][0-9]-[0-3][0-9]([T ][0-9:.]+(Z|[+-][0-9:]+)?)?)$')))
            - fieldPath: .partitionBy
              message: lists must hold whole numbers, to match their column's type
              rule: self.partitionBy.all(l, !has(l.lists) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(smallint|integer|bigint)$')) || l.lists.all(list, list.all(v, v.matches('^[+-]?[0-9]+$'))))
            - fieldPath: .partitionBy
              message: lists must hold values of their column's type
              rule: self.partitionBy.all(l, !has(l.lists) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(real|double|decimal.*|date|time|timestamp|timestamptz)$')) || l.lists.all(list, list.all(v, v.matches('^[-+.0-9]'))))
            - fieldPath: .partitionBy
              message: bounds must ascend
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(smallint|integer|bigint|real|double|decimal.*)$')) || l.bounds.filter(v, v.matches('^((?i)[+-]?(inf(inity)?|([0-9]+[.]?|[.][0-9])[0-9]*(e[+-]?[0-9]+)?))$')).map(v, double(v)).isSorted())
            - fieldPath: .partitionBy
              message: bounds must ascend
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(varchar|bytea|date|time)$')) || l.bounds.isSorted())
            - fieldPath: .partitionBy
              message: bounds must ascend
              rule: self.partitionBy.all(l, !has(l.bounds) || !self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(timestamp|timestamptz)$')) || l.bounds.isSorted() || l.bounds.exists(v, v.size() != l.bounds[0].size() || v.matches(':.*[+-]')) || l.bounds.exists(v, v.contains('T')) && l.bounds.exists(v, v.contains(' ')))
            - fieldPath: .columns
              message: each column must keep its place and go on allowing NULL, and new ones go at the end and must be nullable; to drop a column, also name it in droppedColumns; to rename one, set renamedFrom and leave its type as it is
              rule: '[oldSelf.columns.filter(o, !(has(self.droppedColumns) && o.name in self.droppedColumns))].all(kept, self.columns.size() >= kept.size() && self.columns.all(i, c, i >= kept.size() ? c.nullable : (c.nullable || !kept[i].nullable) && (c.name == kept[i].name || has(c.renamedFrom) && c.renamedFrom == kept[i].name && c.type == kept[i].type)))'
            - fieldPath: .sortBy
              message: cannot change
              rule: self.sortBy.size() == oldSelf.sortBy.size() && self.sortBy.all(i, name, (name == oldSelf.sortBy[i] || self.columns.exists(c, c.name == name && has(c.renamedFrom) && c.renamedFrom == oldSelf.sortBy[i])))
            - fieldPath: .partitionRows
              message: cannot change
              rule: '(has(self.partitionRows) ? self.partitionRows : 0) == (has(oldSelf.partitionRows) ? oldSelf.partitionRows : 0)'
            - fieldPath: .partitionBy
              message: a level must keep its column, whose type can change only to a wider integer
              rule: self.partitionBy.all(i, l, i >= oldSelf.partitionBy.size() || (l.column == oldSelf.partitionBy[i].column || self.columns.exists(c, c.name == l.column && has(c.renamedFrom) && c.renamedFrom == oldSelf.partitionBy[i].column)) && (self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)(smallint|integer|bigint)$')) || self.columns.map(c, c.name == l.column, c.type.lowerAscii()) == oldSelf.columns.map(c, c.name == oldSelf.partitionBy[i].column, c.type.lowerAscii())))
          status:
            default:
              observedGeneration: -1
            description: What the workers report about the table. The counts stay as they were while no worker answers.
            properties:
              bytes:
                description: The size of one copy of the table on disk, in bytes.
                format: int64
                minimum: 0
                type: integer
              conditions:
                description: Ready is true when the table can be read and written. Otherwise Reconciling or Stalled is.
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
              duplicateRows:
                description: 'While duplicates keep the table from taking its key: the rows beyond the first of each key.'
                format: int64
                minimum: 0
                type: integer
              historyBytes:
                description: The size of one copy of the files that only the table's history needs, in bytes.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              partitions:
                description: The number of partitions that have rows.
                format: int64
                minimum: 0
                type: integer
              rows:
                description: The number of committed rows.
                format: int64
                minimum: 0
                type: integer
              unavailable:
                description: Partitions that no answering worker holds.
                format: int64
                minimum: 0
                type: integer
              underReplicated:
                description: Partitions with fewer replicas than replicationFactor. A silent worker's replicas count until the pool's repairAfterSeconds have passed.
                format: int64
                minimum: 0
                type: integer
              workers:
                description: What each worker held when it last answered.
                items:
                  description: One worker's share of the table.
                  properties:
                    bytes:
                      description: The size of its copies on disk, in bytes.
                      format: int64
                      minimum: 0
                      type: integer
                    name:
                      description: The pod's name.
                      type: string
                    replicas:
                      description: The number of partitions of which it has a whole copy.
                      format: int64
                      minimum: 0
                      type: integer
                  required:
                  - bytes
                  - name
                  - replicas
                  type: object
                type: array
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: PartitionTable
        type: object
        x-kubernetes-validations:
        - fieldPath: .metadata.name
          message: must have up to 63 characters and no dot, unless it is TABLE.POOL and shows a table made in SQL
          rule: 'has(self.spec.createdBy) ? self.metadata.name.endsWith(''.'' + self.spec.pool) : self.metadata.name.size() <= 63 && !self.metadata.name.contains(''.'')'
    selectableFields:
    - jsonPath: .spec.pool
    served: true
    storage: true
    subresources:
      status: {}
