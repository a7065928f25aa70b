name: gpureg
services:
  cpu:
    build: { context: .., dockerfile: docker/Dockerfile.cpu }
  cuda:
    build: { context: .., dockerfile: docker/Dockerfile.cuda }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
