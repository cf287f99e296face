# The aggregator, Mosquitto and Redis. docs/deploy.md has the steps before the first start.
name: stillup

services:
  stillup:
    build: { context: .., dockerfile: deploy/Dockerfile }
    image: stillup
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    depends_on: [mosquitto, redis]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data"]
    secrets: [mqtt_password]
    environment:
      STILLUP_LOG_FORMAT: json
      STILLUP__MQTT__URL: mqtt://mosquitto:1883
      STILLUP__MQTT__USERNAME: stillup
      STILLUP__MQTT__PASSWORD_FILE: /run/secrets/mqtt_password
      STILLUP__REDIS__URL: redis://redis:6379

  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    ports: ["8883:8883"]
    ulimits: { nofile: 524288 }
    volumes:
      - ./mosquitto/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./mosquitto/acl:/mosquitto/config/acl:ro
      - ./secrets/mosquitto:/mosquitto/config/secrets:ro

  redis:
    image: redis:7
    restart: unless-stopped
    # Views are rebuilt from the database, so nothing is saved.
    command: [redis-server, --save, ""]

volumes:
  data:

secrets:
  mqtt_password: { file: ./secrets/mqtt_password }
