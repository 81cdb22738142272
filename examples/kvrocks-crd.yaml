# The kind KVRocks, shaped like that of a database operator. Apply it to the hub. In each member it
# comes with the operator. docs/guides/troubleshoot.md walks through this example.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kvrocks.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: KVRocks, plural: kvrocks}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [replicas, image, passwordSecret]
              properties:
                replicas: {type: integer, minimum: 0}
                image: {type: string}
                passwordSecret: {type: string, description: The Secret whose key "password" protects it.}
                storage:
                  type: object
                  properties:
                    size: {type: string}
                    class: {type: string}
            status:
              type: object
              properties:
                phase: {type: string}
                readyReplicas: {type: integer}
