# echo "ROOST_DB_PASSWORD=$(openssl rand -hex 24)" > .env && docker compose up
services:
  roost:
    build: .
    # It mounts disks, makes cgroups and namespaces, and opens /dev/kvm. The guests are the boundary, not this container.
    privileged: true
    cgroup: host
    init: true
    stop_grace_period: 10m # time to suspend the running workspaces
    restart: unless-stopped
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:2222:2222
    environment:
      DATABASE_URL: postgres://roost:${ROOST_DB_PASSWORD:?set ROOST_DB_PASSWORD in .env}@postgres:5432/roost
      REDIS_URL: redis://:${ROOST_DB_PASSWORD}@redis:6379/0
    env_file:
      - path: .env
        required: false
    volumes:
      - roost:/var/lib/roost
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_healthy

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: roost
      POSTGRES_PASSWORD: ${ROOST_DB_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=roost]
      interval: 2s
      retries: 60

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${ROOST_DB_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${ROOST_DB_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 60

volumes:
  roost:
  postgres:
