apifuzz: 2
base: http://testserver
finding:
  oracle: text-is-kept
  operation: PATCH /notes/{id}
  summary: An update that does not name the text changes it.
  group: '8726352e6275'
  check:
    bug_if:
      all:
      - differs:
          step: 2
          other: 4
          at: $.text
      - accepted_copies:
          step: 3
          at_least: 1
vars:
  title: {unique: {alphabet: a-z, length: 12}}
steps:
- request: POST /notes
  json:
    pinned: true
    title: '{{ title }}'
    text: example
  save:
    id: $.id
  recorded:
    status: 201
    headers:
      Content-Type: application/json
      Content-Length: '64'
    json:
      id: 85
      pinned: true
      text: example
      title: kvypzvhbctkz
- request: GET /notes/{{ id }}
  recorded:
    status: 200
    headers:
      Content-Type: application/json
      Content-Length: '64'
    json:
      id: 85
      pinned: true
      text: example
      title: kvypzvhbctkz
- request: PATCH /notes/{{ id }}
  at_once: 2
  json:
    pinned: true
  recorded:
    status: 200
    headers:
      Content-Type: application/json
      Content-Length: '57'
    json:
      id: 85
      pinned: true
      text: ''
      title: kvypzvhbctkz
    seconds: 0.005
- request: GET /notes/{{ id }}
  recorded:
    status: 200
    headers:
      Content-Type: application/json
      Content-Length: '57'
    json:
      id: 85
      pinned: true
      text: ''
      title: kvypzvhbctkz
    seconds: 0.001
