"""Swagger 2.0 and OpenAPI 3.x to the model."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

from pytest_apifuzz.errors import DocumentDefect, UsageError
from pytest_apifuzz.spec.dialect import Dialect, Json
from pytest_apifuzz.spec.documents import Documents, Fetch, Node
from pytest_apifuzz.spec.model import (
    LOCATIONS,
    PATH_VARIABLE,
    Answer,
    Api,
    Content,
    Encoding,
    Inputs,
    Link,
    Location,
    Operation,
    Parameter,
    base_path,
    route_of,
)
from pytest_apifuzz.spec.overlays import Overlays
from pytest_apifuzz.spec.schema import Schema, Schemas
from pytest_apifuzz.spec.security import Security, has_own_security

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_BODY_PLACES = ("body", "formdata")
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_FILE = {"type": "string", "format": "binary"}
_FILE_TYPES = ("image/", "audio/", "video/", "application/octet-stream", "application/pdf", "application/zip")
_COLLECTION_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_TRANSPORT_HEADERS = ("accept", "content-type", "authorization", "content-length", "host", "transfer-encoding")


def load_api(
    source: str, fetch: Fetch | None = None, *, remote_refs: bool = False, overlays: Sequence[Path] = ()
) -> Api:
    """Read the document at a path or, through `fetch`, at a URL."""
    is_url = re.match("https?://", source, re.IGNORECASE)
    uri = urldefrag(source).url if is_url else Path(os.path.abspath(source)).as_uri()
    amend = Overlays(overlays)
    documents = Documents(uri, fetch, remote_refs, amend if overlays else None)
    root = documents.root
    if not isinstance(root.data, dict) or not root.data.keys() & {"openapi", "swagger"}:
        raise UsageError(f'{source} is not an OpenAPI document: it has no "openapi" or "swagger" key')
    version = str(root.data.get("openapi", root.data.get("swagger")))
    if not re.match("3" if "openapi" in root.data else "2", version):
        raise UsageError(f"{source} has version {version}; Swagger 2.0 and OpenAPI 3.0, 3.1 and 3.2 are read")
    try:
        api = _Reader(documents, version).api()
    except DocumentDefect as defect:
        raise UsageError(f"the paths of {source} cannot be read: {defect}") from None
    return replace(api, warnings=tuple(amend.warnings), data=root.data, decided=frozenset(amend.decided))


class _Reader:
    def __init__(self, documents: Documents, version: str) -> None:
        self.root, self.follow = documents.root, documents.follow
        self.swagger = "openapi" not in self.root.data
        self.version = version
        self.requests = Schemas(Dialect(documents, "request", version))
        self.responses = Schemas(Dialect(documents, "response", version))
        self.server = self._server()
        self.security = Security(documents)

    def api(self) -> Api:
        operations: list[tuple[str, Operation]] = []
        defects = []
        for path, item in self.follow(self.root.child("paths")).entries():
            try:
                if not path.startswith("x-"):
                    operations += self._operations(path, item)
            except DocumentDefect as defect:
                defects.append(f"{path}: {defect}")
        title = str(self.root.child("info").child("title").data or "API")
        server = min((own for own, _ in operations), key=self._server_rank, default=self.server)
        placed = tuple(
            operation if own == server else _beneath(server, own, operation) for own, operation in operations
        )
        flows = tuple(self.security.token_flows)
        return Api(title, self.root.uri, server, placed, self.security.key_places, tuple(defects), flows)

    def _server_rank(self, server: str) -> tuple[bool, int]:
        """The document's server, unless no operation is on it."""
        return server != self.server, len(base_path(server))

    def _server(self) -> str:
        if not self.swagger:
            return _first_server(self.root.child("servers"))
        schemes = [str(scheme.data) for scheme in self.root.child("schemes").elements()] or ["http"]
        host, path = self.root.child("host").data, str(self.root.child("basePath").data or "")
        return f"{schemes[0]}://{host}/{path.removeprefix('/')}".removesuffix("/") if host else path

    def _operations(self, path: str, item: Node) -> Iterator[tuple[str, Operation]]:
        """Each with the URL of its server."""
        # A path item's `$ref` adds to what stands beside it.
        entries = dict(self.follow(item).entries() + item.entries())
        shared = entries.get("parameters", item.child("parameters")).elements()
        nodes = {method.upper(): node for method, node in entries.items() if method.lower() in METHODS}
        for method, node in [*nodes.items(), *entries.get("additionalOperations", Node({}, "")).entries()]:
            with suppress(DocumentDefect):  # raised again by `_inputs`, for this operation alone
                node = self.follow(node)
            security = self.security.requirements(node)
            by_certificate = self.security.by_certificate(security)
            template = self._spelt_out(path, shared + node.child("parameters").elements())
            operation = Operation(
                method=method.upper() if method.lower() in METHODS else method,  # methods are case-sensitive
                path=path,
                operation_id=_text(node, "operationId"),
                tags=tuple(str(tag.data) for tag in node.child("tags").elements()),
                summary=str(node.child("summary").data or ""),
                secured=bool(security) and all(security),
                own_security=has_own_security(node),
                read_inputs=partial(self._inputs, template, shared, node),
                read_answers=partial(self._answers, node),
                deprecated=node.child("deprecated").data is True,
                certificate_suffices=any(by_certificate),
                certificate_only=bool(security) and all(by_certificate),
                description=str(node.child("description").data or ""),
                template=template,
                scopes=self.security.scopes(node),
            )
            servers = node.child("servers"), entries.get("servers", item.child("servers"))
            yield next(filter(None, map(_first_server, servers)), self.server), operation

    def _spelt_out(self, path: str, parameters: list[Node]) -> str:
        """A variable with the pattern `shelves/[^/]+` is several segments, as gRPC's `{name=shelves/*}` is.

        A declared variable may also stand in the path as a router has it: `/:name`.
        """
        for node in (node for node in parameters if node.child("in").data == "path"):
            name = node.child("name").data
            pattern = node.child("pattern").data or node.child("schema").child("pattern").data
            path = "/".join(f"{{{name}}}" if segment == f":{name}" else segment for segment in path.split("/"))
            segments = str(pattern).removeprefix("^").removesuffix("$").replace("[^/]+", "*")
            if re.fullmatch(r"[\w-]+/\*(/[\w-]+|/\*)*", segments):
                path = path.replace(f"{{{name}}}", f"{{{name}={segments}}}")
        return path

    def _inputs(self, path: str, shared: list[Node], operation: Node) -> Inputs:
        operation = self.follow(operation)
        declared: dict[tuple[str, str], Node] = {}
        defects = []
        # Documents that were converted by hand keep Swagger's way to declare a body.
        has_old_body = self.swagger or operation.child("requestBody").data is None
        places = (*LOCATIONS, "querystring", *(_BODY_PLACES if has_old_body else ()))
        variables = PATH_VARIABLE.findall(route_of(path))
        for entry in shared + operation.child("parameters").elements():
            node = self.follow(entry)
            if entry.child("in").data and not node.child("in").data:  # the reference is to its schema
                node = entry
            place, name = str(node.child("in").data).strip().lower(), str(node.child("name").data)
            if place not in places and name not in variables:
                defects.append(f'the parameter {name} has "in": "{place}", which is no part of this request')
                if node.child("required").data is True and place not in _BODY_PLACES:
                    raise DocumentDefect(defects[-1])
            if place == "header":  # whose names ignore case, also where an operation overrides its path's
                name = next((known for at, known in declared if at == place and known.lower() == name.lower()), name)
            declared[place, name] = node
        for name in variables:
            declared.setdefault(("path", name), Node({"type": "string"}, operation.uri))
        keys = self.security.keys_of(operation)
        parameters = [
            self._parameter(name, location, node, self.requests)
            for location in LOCATIONS
            for (place, name), node in declared.items()
            if place == location
            and (location, name.lower()) not in keys
            and (location != "path" or name in variables)
            and (location != "header" or name.lower() not in _TRANSPORT_HEADERS)
        ]
        parameters += [
            self._query_string(name, node) for (place, name), node in declared.items() if place == "querystring"
        ]
        if has_old_body:
            bodies, required = self._swagger_bodies(operation, declared)
        else:
            body = self.follow(operation.child("requestBody"))
            bodies, required = self._contents(body, self.requests), body.child("required").data is True
        bodies.sort(
            key=lambda body: (body.media_type.lower() != "application/json", "json" not in body.media_type.lower())
        )
        any_json = Content("application/json", self.requests.anything)
        return Inputs(tuple(parameters), tuple(bodies), required and bool(bodies), any_json, tuple(defects))

    def _parameter(self, name: str, location: Location, node: Node, family: Schemas) -> Parameter:
        style = str(node.child("style").data or ("form" if location in ("query", "cookie") else "simple"))
        explode = node.child("explode").data
        if self.swagger:
            collection = node.child("collectionFormat").data
            style, explode = _COLLECTION_STYLES.get(str(collection), style), collection == "multi"
        content = next(iter(self._contents(node, family)), None)
        return Parameter(
            name=name,
            location=location,
            schema=content.schema if content else _schema(family, _parameter_schema(node)),
            required=location == "path" or node.child("required").data is True,
            style=style,
            explode=explode if isinstance(explode, bool) else style in ("form", "cookie"),
            media_type=content.media_type if content else None,
            allow_reserved=node.child("allowReserved").data is True,
            allow_empty=node.child("allowEmptyValue").data is True,
            examples=self._examples(node) + (content.examples if content else ()),
            description=str(node.child("description").data or ""),
        )

    def _query_string(self, name: str, node: Node) -> Parameter:
        """3.2's whole query as one value. As a form, that is what an exploded object is."""
        whole = self._parameter(name, "query", node, self.requests)
        if not (whole.media_type or _FORM).startswith(_FORM):
            return replace(whole, nameless=True)
        form = next(iter(self._contents(node, self.requests)), Content(_FORM, whole.schema))
        schema = whole.schema.content or whole.schema  # it may be described as a string that holds a form
        return replace(whole, schema=schema, media_type=None, form=replace(form, schema=schema))

    def _contents(self, holder: Node, family: Schemas) -> list[Content]:
        contents = []
        for media_type, entry in holder.child("content").entries():
            media = self.follow(entry)
            encoding = {name: _encoding(node) for name, node in media.child("encoding").entries()}
            schema = media.child("schema")
            if schema.data is None and media.child("itemSchema").data is not None and family is self.requests:
                schema = Node({"type": "array", "items": media.child("itemSchema").data, "minItems": 1}, media.uri)
            elif schema.data in (None, {}, _FILE) and family is self.requests and media_type.startswith(_FILE_TYPES):
                schema = Node({**_FILE, "contentMediaType": media_type}, media.uri)
            whole = _schema(family, schema)
            if family is self.requests and media_type.startswith("multipart/"):
                whole = self._with_files(whole, encoding)
            item = None
            if media.child("itemSchema").data is not None:
                item = _schema(family, media.child("itemSchema"))
            elif self.version >= "3.2" and family is self.responses and "array" in whole.types and not whole.prefix:
                item = whole.items  # since 3.2, a whole stream counts as an array
            contents.append(Content(media_type, whole, encoding, self._examples(media), item))
        return contents

    def _with_files(self, form: Schema, encoding: Mapping[str, Encoding]) -> Schema:
        """Say in the schema which parts are files, and of what type. Since 3.1, a part without a type is one."""
        files: dict[str, Json] = {}
        for name, whole in form.properties.items():
            how, part = encoding.get(name, Encoding()), whole.items if whole.types == ("array",) else whole
            untyped = not (part.types or part.branches or "enum" in part.flat) and self.version >= "3.1"
            is_file = untyped or (how.content_type and part.flat.get("format") == "binary")
            if is_file and not how.style and not re.search("json|xml|^text/plain", how.content_type or ""):
                file: Json = {"type": ["string"], "format": "binary"}
                file |= {"contentMediaType": how.content_type} if how.content_type else {}
                files[name] = file if part is whole else {"items": file}
        return self.requests.wrap({"allOf": [form.data, {"properties": files}]}) if files else form

    def _examples(self, node: Node) -> tuple[Any, ...]:
        examples = [node.child(key).data for key in ("example", "x-example")]
        for _, entry in node.child("x-examples").entries():  # Swagger's, with or without the wrapper of OpenAPI 3
            is_wrapped = isinstance(entry.data, dict) and entry.data.keys() <= {"summary", "description", "value"}
            examples.append(entry.child("value").data if is_wrapped else entry.data)
        for _, entry in node.child("examples").entries():
            with suppress(DocumentDefect):
                given = (self.follow(entry).child(key).data for key in ("dataValue", "value", "serializedValue"))
                examples.append(next((value for value in given if value is not None), None))
        return tuple(example for example in examples if example is not None)

    def _media_types(self, operation: Node, key: str) -> list[str]:
        holder = operation if isinstance(operation.child(key).data, list) else self.root  # an empty list clears
        return [str(entry.data).strip() for entry in holder.child(key).elements()]

    def _swagger_bodies(self, operation: Node, declared: dict[tuple[str, str], Node]) -> tuple[list[Content], bool]:
        consumes = self._media_types(operation, "consumes")
        fields = {name: node for (place, name), node in declared.items() if place == "formdata"}
        if fields:
            required = [name for name, node in fields.items() if node.child("required").data is True]
            properties = {name: _parameter_schema(node).data for name, node in fields.items()}
            form = {"type": "object", "properties": properties, "required": required}
            schema = _schema(self.requests, Node(form, operation.uri))
            styled = [self._parameter(name, "query", node, self.requests) for name, node in fields.items()]
            encoding = {p.name: Encoding(None, p.style, p.explode) for p in styled if "array" in p.schema.types}
            kinds = [part.child("type").data for node in fields.values() for part in (node, node.child("items"))]
            forms = [name for name in consumes if name.lower().startswith((_FORM, _MULTIPART))]
            types = [_MULTIPART] if "file" in kinds else forms
            return [Content(media_type, schema, encoding) for media_type in types or [_FORM]], bool(required)
        for (place, _), node in reversed(declared.items()):  # an operation's own body, whatever its path's is named
            if place == "body":
                schema = _schema(self.requests, node.child("schema"))
                contents = [
                    Content(name, schema, {}, self._examples(node)) for name in consumes or ["application/json"]
                ]
                return contents, node.child("required").data is True
        return [], False

    def _answers(self, operation: Node) -> dict[str, Answer]:
        answers = {}
        for key, node in operation.child("responses").entries():
            if re.fullmatch(r"[1-5](\d\d|XX)|DEFAULT", key.upper()):
                try:
                    answer = self._answer(operation, self.follow(node))
                except DocumentDefect:  # the status is documented, even if its content cannot be read
                    answer = Answer()
                answers["default" if key.lower() == "default" else key.upper()] = answer
        return answers

    def _answer(self, operation: Node, node: Node) -> Answer:
        contents = self._contents(node, self.responses)
        if node.child("schema").data is not None:
            schema = _schema(self.responses, node.child("schema"))
            contents = [Content(name, schema) for name in self._media_types(operation, "produces") or ["*/*"]]
        headers, links = [], []
        for name, header in node.child("headers").entries():
            with suppress(DocumentDefect):
                if name.lower() != "content-type":
                    headers.append(self._parameter(name, "header", self.follow(header), self.responses))
        for _, entry in node.child("links").entries() + node.child("x-links").entries():  # Swagger has only the latter
            with suppress(DocumentDefect):
                link = self.follow(entry)
                parameters = {name: value.data for name, value in link.child("parameters").entries()}
                target = _text(link, "operationId"), _text(link, "operationRef")
                links.append(Link(*target, parameters, link.child("requestBody").data))
        return Answer(tuple(contents), tuple(headers), tuple(links))


def _first_server(servers: Node) -> str:
    for server in servers.elements()[:1]:
        url = str(server.child("url").data or "")
        for name, variable in server.child("variables").entries():
            url = url.replace(f"{{{name}}}", str(variable.child("default").data))
        # Relative to where the document is served, which a file does not tell.
        if re.fullmatch(r"(\.\.?|[\w-]+)(/[^{]*)?", url) and not servers.uri.startswith("file:"):
            return urlsplit(urljoin(servers.uri, url)).path
        return url
    return ""


def _beneath(server: str, own: str, operation: Operation) -> Operation:
    """A run has one base URL, so of an operation's own server only a path beneath that can be honoured."""
    base, path = base_path(server), base_path(own)
    fits = path.startswith(f"{base}/") and "{" not in path
    return replace(operation, prefix=path.removeprefix(base)) if fits else operation


def _text(node: Node, key: str) -> str | None:
    return None if (value := node.child(key).data) is None else str(value)


def _schema(family: Schemas, node: Node) -> Schema:
    return family.wrap(family.dialect.translate(node))


def _parameter_schema(parameter: Node) -> Node:
    """Swagger 2.0 keeps the schema's keywords on the parameter itself."""
    if parameter.child("schema").data is not None:
        return parameter.child("schema")
    keywords = {key: node.data for key, node in parameter.entries() if key not in ("required", "examples")}
    return Node({"type": "string", **keywords}, parameter.uri)


def _encoding(node: Node) -> Encoding:
    explode = node.child("explode").data
    style = _text(node, "style") or (None if explode is None and node.child("allowReserved").data is None else "form")
    return Encoding(_text(node, "contentType"), style, style in (None, "form") if explode is None else bool(explode))
