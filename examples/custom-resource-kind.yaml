# Defines the kind WorkerPool in every cluster, with a Lua script for each of the eight operations.
# Then apply custom-resource.yaml.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workerpools.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: WorkerPool, plural: workerpools}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: workerpools}
spec:
  resourceSelectors:
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: workerpools.example.com}
---
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: {name: workerpools}
spec:
  target: {apiVersion: example.com/v1, kind: WorkerPool}
  customizations:
    replicaResource:
      luaScript: |
        function GetReplicas(pool)
          return pool.spec.workers or 0, {resourceRequest = {cpu = pool.spec.cpu}}
        end
    componentResource:
      luaScript: |
        function GetComponents(pool)
          local components = {}
          for _, team in ipairs(pool.spec.teams or {}) do
            table.insert(components, {name = team.name, replicas = team.workers})
          end
          return components
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(pool, share)
          pool.spec.workers = share
          return pool
        end
    retention:
      luaScript: |
        function Retain(desired, observed)
          desired.spec.paused = observed.spec.paused
          return desired
        end
    statusReflection:
      luaScript: |
        function ReflectStatus(pool)
          return {running = pool.status and pool.status.running or 0}
        end
    statusAggregation:
      luaScript: |
        function AggregateStatus(pool, items)
          local running = 0
          for _, item in ipairs(items or {}) do
            running = running + (item.status and item.status.running or 0)
          end
          pool.status = {running = running}
          return pool
        end
    healthInterpretation:
      luaScript: |
        function InterpretHealth(pool)
          return pool.status ~= nil and pool.status.running == pool.spec.workers
        end
    dependencyInterpretation:
      luaScript: |
        function GetDependencies(pool)
          if pool.spec.settings == nil then return {} end
          return {{apiVersion = "v1", kind = "ConfigMap", name = pool.spec.settings}}
        end
