# Generated from crds/src by scripts/generate-crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: views.dorsal.dev
spec:
  group: dorsal.dev
  names:
    categories:
    - dorsal
    kind: View
    plural: views
    shortNames:
    - dview
    singular: view
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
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
        description: A query with a name, which SQL reads like a table. Its SQL name is the resource's name, with - read as _. It stores no rows, and gives no right that its reader lacks.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: The view's query. It may change at any time.
            properties:
              columns:
                description: Names for the query's columns, in order. By default the columns keep the query's names.
                items:
                  maxLength: 64
                  minLength: 1
                  type: string
                maxItems: 1024
                type: array
              pool:
                default: default
                description: The WorkerPool in this namespace whose jobs see the view. The pool named default is made when it is first needed.
                maxLength: 48
                pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              sql:
                description: One query, with no parameters. It may read the pool's tables and other views.
                maxLength: 262144
                type: string
                x-kubernetes-validations:
                - message: the query is empty
                  rule: self.trim() != ''
            required:
            - sql
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the workers report about the view.
            properties:
              conditions:
                description: Ready is true when every serving worker can plan the query. Otherwise Reconciling or Stalled is.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: View
        type: object
    selectableFields:
    - jsonPath: .spec.pool
    served: true
    storage: true
    subresources:
      status: {}
