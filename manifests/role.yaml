# All that pitwall needs in its namespace. docs/kubernetes.md shows how to bind it to a person.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pitwall
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [create, get, list, delete]
  # An exec stream over a WebSocket starts as a GET. Newer API servers ask for both verbs.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # Why a volume does not mount, or a runtime does not start, is told only in events.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
