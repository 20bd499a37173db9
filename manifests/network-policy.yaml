# Nothing in and nothing out. A sandbox's traffic travels on its exec stream, which no policy touches.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pitwall-deny-all
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pitwall-sandbox
  policyTypes: [Ingress, Egress]
