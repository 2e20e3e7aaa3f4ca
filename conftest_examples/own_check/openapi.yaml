openapi: 3.1.0
info: {title: Notes, version: "1"}
paths:
  /notes:
    post:
      requestBody: {$ref: "#/components/requestBodies/Note"}
      responses: {201: {description: The new note}, 400: {description: Refused}}
  /notes/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
    get:
      responses: {200: {description: The note}, 404: {description: No such note}}
    patch:
      requestBody: {$ref: "#/components/requestBodies/Note"}
      responses: {200: {description: The note}, 4XX: {description: Refused}}
    delete:
      responses: {204: {description: Deleted}, 404: {description: No such note}, 409: {description: It is pinned}}
components:
  requestBodies:
    Note:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties: {title: {type: string}, text: {type: string}, pinned: {type: boolean}}
