# Three nodes on one machine, to try Covey: docker compose -f deploy/compose.yml up
# There are no tokens and no TLS, so the ports are published on loopback only.
name: covey

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 90s
  read_only: true

x-settings: &settings
  COVEY_INSECURE: "true"
  COVEY_LISTEN: 0.0.0.0:8080
  COVEY_PEER_LISTEN: 0.0.0.0:8081
  COVEY_PLACEMENT_LISTEN: 0.0.0.0:8082
  COVEY_JOIN: n1:8082
  COVEY_BUCKET: file:///var/lib/covey/bucket

services:
  n1:
    <<: *node
    environment:
      <<: *settings
      COVEY_NAME: n1
      COVEY_ADVERTISE: n1:8081
      COVEY_CLIENT_URL: http://127.0.0.1:8080
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["n1:/var/lib/covey/data", "bucket:/var/lib/covey/bucket"]
  n2:
    <<: *node
    environment:
      <<: *settings
      COVEY_NAME: n2
      COVEY_ADVERTISE: n2:8081
      COVEY_CLIENT_URL: http://127.0.0.1:8082
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["n2:/var/lib/covey/data", "bucket:/var/lib/covey/bucket"]
  n3:
    <<: *node
    environment:
      <<: *settings
      COVEY_NAME: n3
      COVEY_ADVERTISE: n3:8081
      COVEY_CLIENT_URL: http://127.0.0.1:8084
    ports: ["127.0.0.1:8084:8080"]
    volumes: ["n3:/var/lib/covey/data", "bucket:/var/lib/covey/bucket"]

volumes:
  n1:
  n2:
  n3:
  bucket:
