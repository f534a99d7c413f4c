# Three nodes with TLS and tokens. docs/deploy.md makes the two secrets.
# Set the image, the bucket and the volume's size before you apply it.
apiVersion: v1
kind: Service
metadata:
  name: covey-nodes
spec:
  clusterIP: None
  # Nodes must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: covey}
  ports:
    - {name: peer, port: 8081}
    - {name: placement, port: 8082}
---
apiVersion: v1
kind: Service
metadata:
  name: covey
spec:
  selector: {app: covey}
  ports:
    - {name: https, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: covey
spec:
  # However many nodes there are: any two may hold the quorum of an object, or of etcd.
  maxUnavailable: 1
  selector:
    matchLabels: {app: covey}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: covey
spec:
  serviceName: covey-nodes
  # Before you lower this, `covey drain` the pods that will go.
  replicas: 3
  # After a full stop, no node is ready until a second one runs.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: covey}
  template:
    metadata:
      labels: {app: covey}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: covey}
      # A demand, since a pod's volume keeps it in its first zone. If your machines have no zones, delete it.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # A zone whose machines are all closed to Covey does not count as an empty one.
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app: covey}
      containers:
        - name: covey
          image: covey
          envFrom:
            - secretRef: {name: covey-aws}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: COVEY_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # From 1.35 a pod gets this label from its machine. Before that it is empty, which is no zone.
            - name: COVEY_ZONE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
            - {name: COVEY_BUCKET, value: "s3://my-bucket/covey"}
            - {name: COVEY_LISTEN, value: ":8080"}
            - {name: COVEY_PEER_LISTEN, value: ":8081"}
            - {name: COVEY_PLACEMENT_LISTEN, value: ":8082"}
            - {name: COVEY_ADVERTISE, value: "$(COVEY_NAME).covey-nodes.$(POD_NAMESPACE).svc:8081"}
            - {name: COVEY_JOIN, value: "covey-0.covey-nodes.$(POD_NAMESPACE).svc:8082"}
            - {name: COVEY_AUTH_KEYS, value: /etc/covey/token.pub}
            - {name: COVEY_PEER_CERTS, value: /etc/covey}
            - {name: COVEY_TLS_CERT, value: /etc/covey/tls.crt}
            - {name: COVEY_TLS_KEY, value: /etc/covey/tls.key}
            - {name: COVEY_LOG_FORMAT, value: json}
          ports:
            - {name: https, containerPort: 8080}
            - {name: peer, containerPort: 8081}
            - {name: placement, containerPort: 8082}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
          lifecycle:
            # The Service needs a moment to stop sending new connections.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/covey/data}
            - {name: keys, mountPath: /etc/covey, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: covey-keys}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
