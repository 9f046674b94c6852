projects:
  - dir: database
    depends_on: [network]
  - dir: app
    depends_on: [database]
