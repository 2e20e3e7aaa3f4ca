openapi: 3.1.0
info: {title: Billing, version: "1"}
security: [{token: []}]
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    number: {name: invoice_number, in: path, required: true, schema: {type: string}}
paths:
  /invoices/{invoice_number}:
    parameters: [{$ref: "#/components/parameters/number"}]
    get:
      responses: &answers {2XX: {description: Done}, 4XX: {description: Refused}}
    delete:
      responses: *answers
  /invoices/{invoice_number}/pay:
    parameters: [{$ref: "#/components/parameters/number"}]
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [instalments], properties: {instalments: {type: integer}}}
      responses: *answers
  /me:
    get:
      responses: *answers
    patch:
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [nickname], properties: {nickname: {type: string}}}
      responses: *answers
    delete:
      responses: *answers
