openapi: 3.0.3
info: {title: Parcels, version: "1"}
paths:
  /parcels:
    post:
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/NewParcel"}}
      responses:
        201: {$ref: "#/components/responses/Parcel"}
  /parcels/{id}:
    get:
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        200: {$ref: "#/components/responses/Parcel"}
  /telegrams:
    get:
      responses: {200: {description: The telegrams}}
components:
  securitySchemes:
    login:
      type: oauth2
      flows:
        password: {tokenUrl: /token, scopes: {send: Send parcels}}
  responses:
    Parcel:
      description: The parcel
      content:
        application/json: {schema: {$ref: "#/components/schemas/Parcel"}}
  schemas:
    NewParcel:
      type: object
      properties:
        speed: {type: string}
    Parcel:
      type: object
      properties:
        id: {type: string}
        speed: {type: string}
        delivered: {type: string, format: date}
