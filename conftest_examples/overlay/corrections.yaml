overlay: 1.0.0
info: {title: Our corrections to the carrier's document, version: "1"}
actions:
  - target: $.paths['/parcels'].post
    description: The carrier forgot to say that this needs a login.
    update:
      security: [{login: [send]}]
  - target: $.paths['/telegrams']
    description: The carrier has closed this service.
    remove: true
