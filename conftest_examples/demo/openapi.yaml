openapi: 3.1.0
info: {title: Marketplace, version: "1.0"}
security: [{token: []}]

paths:
  /products:
    get:
      operationId: listProducts
      tags: [products]
      security: []
      parameters:
        - {name: category, in: query, schema: {$ref: "#/components/schemas/Category"}}
        - {name: in_stock, in: query, schema: {type: boolean, default: false}}
        - {name: page, in: query, schema: {type: integer, format: int64, minimum: 1, default: 1}}
        - {name: per_page, in: query, schema: {type: integer, minimum: 1, maximum: 50, default: 20}}
      responses:
        "200":
          description: The newest products first
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Product"}}}}
        "422": {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createProduct
      tags: [products]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [sku, name, price_cents]
              properties:
                sku: {type: string, pattern: "^[a-z0-9-]{3,32}$"}
                name: {$ref: "#/components/schemas/Name"}
                category: {$ref: "#/components/schemas/Category"}
                price_cents: {$ref: "#/components/schemas/Amount"}
                stock: {$ref: "#/components/schemas/Amount"}
      responses:
        "201": {$ref: "#/components/responses/Product"}
        "401": {$ref: "#/components/responses/Refusal"}
        "409": {$ref: "#/components/responses/Refusal"}
        "415": {$ref: "#/components/responses/Refusal"}
        "422": {$ref: "#/components/responses/Refusal"}

  /products/{productId}:
    parameters:
      - {name: productId, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    get:
      operationId: getProduct
      tags: [products]
      security: []
      responses:
        "200": {$ref: "#/components/responses/Product"}
        "404": {$ref: "#/components/responses/Refusal"}
    patch:
      operationId: updateProduct
      tags: [products]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {$ref: "#/components/schemas/Name"}
                price_cents: {$ref: "#/components/schemas/Amount"}
                stock: {$ref: "#/components/schemas/Amount"}
      responses:
        "200": {$ref: "#/components/responses/Product"}
        "401": {$ref: "#/components/responses/Refusal"}
        "403": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}
        "415": {$ref: "#/components/responses/Refusal"}
        "422": {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteProduct
      tags: [products]
      responses:
        "204": {description: "Deleted, and taken out of every order"}
        "401": {$ref: "#/components/responses/Refusal"}
        "403": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}

  /orders:
    get:
      operationId: listOrders
      tags: [orders]
      responses:
        "200":
          description: The caller's latest orders
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, note]
                  properties:
                    id: {$ref: "#/components/schemas/Id"}
                    note: {type: string}
        "401": {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createOrder
      tags: [orders]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                note: {type: string, maxLength: 200}
      responses:
        "201": {$ref: "#/components/responses/Order"}
        "401": {$ref: "#/components/responses/Refusal"}
        "415": {$ref: "#/components/responses/Refusal"}
        "422": {$ref: "#/components/responses/Refusal"}

  /orders/{orderId}:
    parameters:
      - {name: orderId, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    get:
      operationId: getOrder
      tags: [orders]
      responses:
        "200": {$ref: "#/components/responses/Order"}
        "401": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: cancelOrder
      tags: [orders]
      responses:
        "204": {description: Cancelled}
        "401": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}

  /orders/{orderId}/items:
    parameters:
      - {name: orderId, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    post:
      operationId: addItem
      tags: [orders]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [product_id, quantity]
              properties:
                product_id: {$ref: "#/components/schemas/Id"}
                quantity: {type: integer, minimum: 1, maximum: 100}
      responses:
        "201":
          description: Added
          content: {application/json: {schema: {$ref: "#/components/schemas/Item"}}}
        "401": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}
        "415": {$ref: "#/components/responses/Refusal"}
        "422": {$ref: "#/components/responses/Refusal"}

  /orders/{orderId}/pay:
    parameters:
      - {name: orderId, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    post:
      operationId: payOrder
      tags: [orders]
      responses:
        "200":
          description: Paid
          content:
            application/json:
              schema: {type: object, properties: {payer: {type: object, properties: {name: {type: string}}}}}
        "401": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}
        "409": {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Product:
      description: The product
      content: {application/json: {schema: {$ref: "#/components/schemas/Product"}}}
    Order:
      description: The order
      content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
    Refusal:
      description: Why the request was refused
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    Id: {type: integer, format: int64, minimum: 1}
    Name: {type: string, minLength: 1, maxLength: 80}
    Amount: {type: integer, minimum: 0, maximum: 1000000}
    Category: {type: string, enum: [books, games, tools]}
    Product:
      type: object
      required: [id, seller, sku, name, category, price_cents, stock]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        seller: {type: string}
        sku: {type: string}
        name: {$ref: "#/components/schemas/Name"}
        category: {$ref: "#/components/schemas/Category"}
        price_cents: {$ref: "#/components/schemas/Amount"}
        stock: {$ref: "#/components/schemas/Amount"}
    Item:
      type: object
      required: [id, product_id, quantity]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        product_id: {$ref: "#/components/schemas/Id"}
        quantity: {type: integer}
    Order:
      type: object
      required: [id, note, items, total_cents]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        note: {type: string}
        items: {type: array, items: {$ref: "#/components/schemas/Item"}}
        total_cents: {type: integer, minimum: 0}
