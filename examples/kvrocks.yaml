# A database, its password, and the scripts that say what its kind means.
# Apply kvrocks-crd.yaml first. It goes nowhere until kvrocks-policy.yaml is applied too.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: {name: kvrocks}
spec:
  target: {apiVersion: example.com/v1, kind: KVRocks}
  customizations:
    replicaResource:
      luaScript: |
        function GetReplicas(db)
          return db.spec.replicas, {}
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(db, share)
          db.spec.replicas = share
          return db
        end
    healthInterpretation:
      luaScript: |
        function InterpretHealth(db)
          return db.status ~= nil and db.status.phase == "Running"
            and (db.status.readyReplicas or 0) >= db.spec.replicas
        end
    dependencyInterpretation:
      luaScript: |
        function GetDependencies(db)
          return {{apiVersion = "v1", kind = "Secret", name = db.spec.passwordSecret}}
        end
---
apiVersion: v1
kind: Namespace
metadata: {name: kvrocks}
---
apiVersion: v1
kind: Secret
metadata: {name: sessions-password, namespace: kvrocks}
stringData: {password: only-an-example}
---
apiVersion: example.com/v1
kind: KVRocks
metadata: {name: sessions, namespace: kvrocks}
spec:
  replicas: 2
  image: apache/kvrocks:2.11.0
  passwordSecret: sessions-password
  storage: {size: 10Gi}
