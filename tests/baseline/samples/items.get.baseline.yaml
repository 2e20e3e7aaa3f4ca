# Recorded by pytest-apifuzz. To update this file, run pytest with --apifuzz-record.
baseline: 1
operation: GET /items
inputs:
- query.limit
- query.offset
- query.sold
- query.sort
vars:
  item2_note: {unique: {alphabet: a-z, length: 11, prefix: b}}
  item2_title: {unique: {alphabet: a-z, length: 11, prefix: t}}
  item3_note: {unique: {alphabet: a-z, length: 11, prefix: m}}
  item3_title: {unique: {alphabet: a-z, length: 11, prefix: b}}
  item4_note: {unique: {alphabet: a-z, length: 11, prefix: t}}
  item4_title: {unique: {alphabet: a-z, length: 11, prefix: m}}
  item5_title: {unique: {alphabet: a-z, length: 12}}
  item_note: {unique: {alphabet: a-z, length: 11, prefix: g}}
  item_title: {unique: {alphabet: a-z, length: 11, prefix: g}}
answers:
  GET /items 200:
    json:
      items:
      - code: '{{ any uuid }}'
        created_at: '{{ any time }}'
        gross: 18
        id: '{{ item2_id }}'
        note: '{{ item2_note }}'
        owner: alice
        price: 9
        sold: true
        title: '{{ item2_title }}'
        url: /items/{{ item2_id }}
      - code: '{{ any uuid }}'
        created_at: '{{ any time }}'
        gross: 4
        id: '{{ item3_id }}'
        note: '{{ item3_note }}'
        owner: alice
        price: 2
        sold: false
        title: '{{ item3_title }}'
        url: /items/{{ item3_id }}
      - code: '{{ any uuid }}'
        created_at: '{{ any time }}'
        gross: 200
        id: '{{ item4_id }}'
        note: '{{ item4_note }}'
        owner: alice
        price: 100
        sold: false
        title: '{{ item4_title }}'
        url: /items/{{ item4_id }}
      - code: '{{ any uuid }}'
        created_at: '{{ any time }}'
        gross: 20
        id: '{{ item_id }}'
        note: '{{ item_note }}'
        owner: alice
        price: 10
        sold: true
        title: '{{ item_title }}'
        url: /items/{{ item_id }}
      - '{{ others }}': null
      total: '{{ number of items }}'
    type: application/json
  GET /items 401:
    text: ''
    type: application/json
  GET /items 422:
    json:
      error: invalid
    type: application/json
groups:
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 10, note: '{{ item_note }}'}
    save: {item_id: $.id}
    undo: DELETE /items/{{ item_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item2_title }}', sold: true, price: 9, note: '{{ item2_note }}'}
    save: {item2_id: $.id}
    undo: DELETE /items/{{ item2_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item3_title }}', sold: false, price: 2, note: '{{ item3_note }}'}
    save: {item3_id: $.id}
    undo: DELETE /items/{{ item3_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item4_title }}', sold: false, price: 100, note: '{{ item4_note }}'}
    save: {item4_id: $.id}
    undo: DELETE /items/{{ item4_id }}
    status: 201
  scenarios:
    the smallest request:
    - request: GET /items
      traits: open
      status: 200
    '"limit" is 0':
    - request: GET /items?limit=0
      status: 422
    '"limit" is 1':
    - request: GET /items?limit=1
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': {code: '{{ any text or null }}', created_at: '{{ any text or null }}', gross: '{{ any number or null }}', id: '{{ any number or null }}', note: '{{ any text or null }}', owner: '{{ any text or null }}', price: '{{ any number or null }}', sold: '{{ any boolean or null }}', title: '{{ any text or null }}', url: '{{ any text or null }}'}}], total: '{{ any number }}'}}
    '"limit" is 100':
    - request: GET /items?limit=100
      traits: open
      status: 200
    '"limit" is 101':
    - request: GET /items?limit=101
      status: 422
    '"limit" is 11':
    - request: GET /items?limit=11
      traits: open
      status: 200
    '"limit" is a word':
    - request: GET /items?limit=abc
      status: 422
    '"limit" is empty':
    - request: GET /items?limit=
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': {code: '{{ any text or null }}', created_at: '{{ any text or null }}', gross: '{{ any number or null }}', id: '{{ any number or null }}', note: '{{ any text or null }}', owner: '{{ any text or null }}', price: '{{ any number or null }}', sold: '{{ any boolean or null }}', title: '{{ any text or null }}', url: '{{ any text or null }}'}}], total: '{{ any number }}'}}
    '"limit" is sent':
    - request: GET /items?limit=10
      traits: open
      status: 200
    '"offset" is -1':
    - request: GET /items?offset=-1
      status: 422
    '"offset" is 0':
    - request: GET /items?offset=0
      traits: open
      status: 200
    '"offset" is 1000001':
    - request: GET /items?offset=1000001
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': '{{ any value }}'}], total: '{{ any number }}'}}
    '"offset" is 5':
    - request: GET /items?offset=5
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': '{{ any value }}'}], total: '{{ any number }}'}}
    '"offset" is a word':
    - request: GET /items?offset=abc
      status: 422
    '"offset" is empty':
    - request: GET /items?offset=
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': {code: '{{ any text or null }}', created_at: '{{ any text or null }}', gross: '{{ any number or null }}', id: '{{ any number or null }}', note: '{{ any text or null }}', owner: '{{ any text or null }}', price: '{{ any number or null }}', sold: '{{ any boolean or null }}', title: '{{ any text or null }}', url: '{{ any text or null }}'}}], total: '{{ any number }}'}}
    '"sold" is a word':
    - request: GET /items?sold=abc
      status: 422
    '"sold" is empty':
    - request: GET /items?sold=
      traits: open
      status: 200
      answer: {json: {total: '{{ any number }}'}}
    '"sold" is false':
    - request: GET /items?sold=false
      traits: open
      status: 200
      answer: {json: {items: [{gross: 4, id: '{{ item3_id }}', note: '{{ item3_note }}', price: 2, sold: false, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {gross: 200, id: '{{ item4_id }}', note: '{{ item4_note }}', price: 100, sold: false, title: '{{ item4_title }}', url: '/items/{{ item4_id }}'}, {'{{ others }}': null}]}}
    '"sold" is true':
    - request: GET /items?sold=true
      traits: open
      status: 200
      answer: {json: {items: [{}, {gross: 20, id: '{{ item_id }}', note: '{{ item_note }}', price: 10, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {'{{ others }}': null}]}}
    '"sort" is "-price"':
    - request: GET /items?sort=-price
      traits: open
      status: 200
      answer: {json: {items: [{gross: 200, id: '{{ item4_id }}', note: '{{ item4_note }}', price: 100, sold: false, title: '{{ item4_title }}', url: '/items/{{ item4_id }}'}, {gross: 20, id: '{{ item_id }}', note: '{{ item_note }}', price: 10, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {}, {gross: 4, id: '{{ item3_id }}', note: '{{ item3_note }}', price: 2, sold: false, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {'{{ others }}': null}], total: '{{ any number }}'}, ordered: true}
    '"sort" is "price"':
    - request: GET /items?sort=price
      traits: open
      status: 200
      answer: {json: {items: [{gross: 4, id: '{{ item3_id }}', note: '{{ item3_note }}', price: 2, sold: false, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {}, {gross: 20, id: '{{ item_id }}', note: '{{ item_note }}', price: 10, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {gross: 200, id: '{{ item4_id }}', note: '{{ item4_note }}', price: 100, sold: false, title: '{{ item4_title }}', url: '/items/{{ item4_id }}'}, {'{{ others }}': null}], total: '{{ any number }}'}, ordered: true}
    '"sort" is empty':
    - request: GET /items?sort=
      traits: open
      status: 200
      answer: {json: {total: '{{ any number }}'}}
    '"sort" is not in its enum':
    - request: GET /items?sort=unlisted
      status: 422
    sent by a stranger:
    - request: GET /items
      as: anonymous
      status: 401
    sent by a user with wrong credentials:
    - request: GET /items
      as: wrong
      status: 401
    sent by the second user:
    - request: GET /items
      as: other
      traits: open
      status: 200
      answer: {json: {items: [{'{{ others }}': null}]}}
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 1, note: example}
    save: {item_id: $.id}
    vars: {item_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item2_title }}', sold: true, price: 1, note: example}
    save: {item2_id: $.id}
    vars: {item2_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item2_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item3_title }}', sold: true, price: 1, note: example}
    save: {item3_id: $.id}
    vars: {item3_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item3_id }}
    status: 201
  scenarios:
    'a check: GET, GET, GET':
    - request: GET /items?limit=2
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': {code: '{{ any text or null }}', created_at: '{{ any text or null }}', gross: '{{ any number or null }}', id: '{{ any number or null }}', note: '{{ any text or null }}', owner: '{{ any text or null }}', price: '{{ any number or null }}', sold: '{{ any boolean or null }}', title: '{{ any text or null }}', url: '{{ any text or null }}'}}], total: '{{ any number }}'}}
    - request: GET /items?limit=100&offset=0
      traits: open
      status: 200
      answer: {json: {items: [{gross: 2, note: example, price: 1}, {gross: 2, id: '{{ item3_id }}', note: example, price: 1, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {gross: 2, id: '{{ item_id }}', note: example, price: 1, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {'{{ others }}': null}]}}
    - request: GET /items?limit=100&offset=5
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': '{{ any value }}'}], total: '{{ any number }}'}}
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 1, note: example}
    save: {item_id: $.id}
    vars: {item_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item_id }}
    status: 201
  scenarios:
    'a check: GET, GET, GET, GET as other':
    - request: GET /items?limit=2
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': {code: '{{ any text or null }}', created_at: '{{ any text or null }}', gross: '{{ any number or null }}', id: '{{ any number or null }}', note: '{{ any text or null }}', owner: '{{ any text or null }}', price: '{{ any number or null }}', sold: '{{ any boolean or null }}', title: '{{ any text or null }}', url: '{{ any text or null }}'}}], total: '{{ any number }}'}}
    - request: GET /items?limit=100&offset=0
      traits: open
      status: 200
      answer: {json: {items: [{gross: 2, id: '{{ item_id }}', note: example, price: 1, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {'{{ others }}': null}]}}
    - request: GET /items?limit=100&offset=3
      traits: open page
      status: 200
      answer: {json: {items: [{'{{ any items }}': '{{ any value }}'}], total: '{{ any number }}'}}
    - request: GET /items?limit=100&offset=0
      as: other
      traits: open
      status: 200
      answer: {json: {items: [{'{{ others }}': '{{ any value }}'}]}}
    every field:
    - request: GET /items?sold=true&sort=price&limit=10&offset=0
      traits: open
      status: 200
      answer: {json: {items: [{gross: 2, id: '{{ item_id }}', note: example, price: 1, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {'{{ others }}': null}], total: '{{ any number }}'}}
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 1, note: example}
    save: {item_id: $.id}
    vars: {item_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item2_title }}', sold: true, price: 1, note: example}
    save: {item2_id: $.id}
    vars: {item2_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item2_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item3_title }}', sold: true, price: 1, note: example}
    save: {item3_id: $.id}
    vars: {item3_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item3_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item4_title }}', sold: true, price: 1, note: example}
    save: {item4_id: $.id}
    vars: {item4_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item4_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item5_title }}', sold: true, price: 3, note: example}
    save: {item5_id: $.id}
    undo: DELETE /items/{{ item5_id }}
    status: 201
  - request: DELETE /items/{{ item_id }}
    operation: DELETE /items/{id}
    status: 204
  scenarios:
    a list with limit=100, offset=0:
    - request: GET /items?limit=100&offset=0
      traits: open
      status: 200
      answer: {json: {items: [{gross: 2, note: example, price: 1}, {gross: 2, id: '{{ item3_id }}', note: example, price: 1, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {gross: 2, id: '{{ item4_id }}', note: example, price: 1, title: '{{ item4_title }}', url: '/items/{{ item4_id }}'}, {gross: 6, id: '{{ item5_id }}', note: example, price: 3, title: '{{ item5_title }}', url: '/items/{{ item5_id }}'}, {'{{ others }}': null}]}}
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 1, note: example}
    save: {item_id: $.id}
    vars: {item_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item2_title }}', sold: true, price: 1, note: example}
    save: {item2_id: $.id}
    vars: {item2_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item2_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item3_title }}', sold: false, price: 1, note: example}
    save: {item3_id: $.id}
    vars: {item3_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item3_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item4_title }}', sold: false, price: 1, note: example}
    save: {item4_id: $.id}
    vars: {item4_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item4_id }}
    status: 201
  scenarios:
    a list with sold=False, limit=100, offset=0:
    - request: GET /items?sold=false&limit=100&offset=0
      traits: open
      status: 200
      answer: {json: {items: [{gross: 2, id: '{{ item3_id }}', note: example, price: 1, sold: false, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {gross: 2, id: '{{ item4_id }}', note: example, price: 1, sold: false, title: '{{ item4_title }}', url: '/items/{{ item4_id }}'}, {'{{ others }}': null}]}}
    a list with sold=True, limit=100, offset=0:
    - request: GET /items?sold=true&limit=100&offset=0
      traits: open
      status: 200
      answer: {json: {items: [{gross: 2, note: example, price: 1}, {gross: 2, id: '{{ item_id }}', note: example, price: 1, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {'{{ others }}': null}]}}
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 7, note: '{{ item_note }}'}
    save: {item_id: $.id}
    undo: DELETE /items/{{ item_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item2_title }}', sold: true, price: 3, note: '{{ item2_note }}'}
    save: {item2_id: $.id}
    undo: DELETE /items/{{ item2_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item3_title }}', sold: false, price: 11, note: '{{ item3_note }}'}
    save: {item3_id: $.id}
    undo: DELETE /items/{{ item3_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item4_title }}', sold: false, price: 5, note: '{{ item4_note }}'}
    save: {item4_id: $.id}
    undo: DELETE /items/{{ item4_id }}
    status: 201
  scenarios:
    the numbers differ from each other:
    - request: GET /items
      traits: open
      status: 200
      answer: {json: {items: [{gross: 6, price: 3}, {gross: 22, id: '{{ item3_id }}', note: '{{ item3_note }}', price: 11, sold: false, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {gross: 10, id: '{{ item4_id }}', note: '{{ item4_note }}', price: 5, sold: false, title: '{{ item4_title }}', url: '/items/{{ item4_id }}'}, {gross: 14, id: '{{ item_id }}', note: '{{ item_note }}', price: 7, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {'{{ others }}': null}]}}
- setup:
  - request: POST /items
    json: {title: '{{ item_title }}', sold: true, price: 1, note: example}
    save: {item_id: $.id}
    vars: {item_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item2_title }}', sold: true, price: 1, note: example}
    save: {item2_id: $.id}
    vars: {item2_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item2_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item3_title }}', sold: true, price: 1, note: example}
    save: {item3_id: $.id}
    vars: {item3_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item3_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item4_title }}', sold: true, price: 1, note: example}
    save: {item4_id: $.id}
    vars: {item4_title: {unique: {alphabet: a-z, length: 12}}}
    undo: DELETE /items/{{ item4_id }}
    status: 201
  - request: POST /items
    json: {title: '{{ item5_title }}', sold: true, price: 1, note: example}
    save: {item5_id: $.id}
    undo: DELETE /items/{{ item5_id }}
    status: 201
  scenarios:
    two pages, by offset:
    - request: GET /items?limit=100&offset=0
      traits: open whole-list
      status: 200
      answer: {json: {items: [{gross: 2, note: example, price: 1}, {gross: 2, id: '{{ item3_id }}', note: example, price: 1, title: '{{ item3_title }}', url: '/items/{{ item3_id }}'}, {gross: 2, id: '{{ item4_id }}', note: example, price: 1, title: '{{ item4_title }}', url: '/items/{{ item4_id }}'}, {gross: 2, id: '{{ item5_id }}', note: example, price: 1, title: '{{ item5_title }}', url: '/items/{{ item5_id }}'}, {gross: 2, id: '{{ item_id }}', note: example, price: 1, title: '{{ item_title }}', url: '/items/{{ item_id }}'}, {'{{ others }}': null}]}}
    - request: GET /items?limit=2&offset=0
      traits: open inner-page
      status: 200
      answer: {json: {items: ['{{ item 1 of the whole list }}', '{{ item 2 of the whole list }}'], total: '{{ as in the whole list }}'}}
    - request: GET /items?limit=2&offset=2
      traits: open inner-page
      status: 200
      answer: {json: {items: ['{{ item 3 of the whole list }}', '{{ item 4 of the whole list }}'], total: '{{ as in the whole list }}'}}
