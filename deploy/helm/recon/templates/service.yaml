apiVersion: v1
kind: Service
{{ include "recon.metadata" . }}
spec:
  # Headless: the name resolves to every ready pod, and clients balance their calls across them. A
  # cluster IP would pin each connection, with all its calls, to one pod.
  clusterIP: None
  selector: {{- include "recon.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
