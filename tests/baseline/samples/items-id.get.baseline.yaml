# Recorded by pytest-apifuzz. To update this file, run pytest with --apifuzz-record.
baseline: 1
operation: GET /items/{id}
vars:
  item_title: {unique: {alphabet: a-z, length: 12}}
answers:
  GET /items/{id} 200:
    json:
      code: '{{ any uuid }}'
      created_at: '{{ any time }}'
      gross: 2
      id: '{{ item_id }}'
      note: example
      owner: alice
      price: 1
      sold: true
      title: '{{ item_title }}'
      url: /items/{{ item_id }}
    type: application/json
  GET /items/{id} 401:
    text: ''
    type: application/json
  GET /items/{id} 404:
    json:
      error: not found
    type: application/json
groups:
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 1, note: example}
    save: {item_id: $.id}
    undo: DELETE /items/{{ item_id }}
    status: 201
  scenarios:
    the smallest request:
    - request: GET /items/{{ item_id }}
      status: 200
    sent by a stranger:
    - request: GET /items/{{ item_id }}
      as: anonymous
      status: 401
    sent by a user with wrong credentials:
    - request: GET /items/{{ item_id }}
      as: wrong
      status: 401
    sent by the second user:
    - request: GET /items/{{ item_id }}
      as: other
      status: 404
- scenarios:
    '"id" is a word':
    - request: GET /items/abc
      status: 404
      answer: {text: '', json: '{{ absent }}'}
    '"id" names nothing that exists':
    - request: GET /items/2000000011
      status: 404
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 7, note: example}
    save: {item_id: $.id}
    undo: DELETE /items/{{ item_id }}
    status: 201
  scenarios:
    the numbers differ from each other:
    - request: GET /items/{{ item_id }}
      status: 200
      answer: {json: {gross: 14, price: 7}}
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 1, note: example}
    save: {item_id: $.id}
    undo: DELETE /items/{{ item_id }}
    status: 201
  - request: DELETE /items/{{ item_id }}
    operation: DELETE /items/{id}
    status: 204
  scenarios:
    the resource was deleted:
    - request: GET /items/{{ item_id }}
      status: 404
