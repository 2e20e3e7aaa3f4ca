"""A second correct service: its tasks name their project, and its search has nested filters."""

from datetime import UTC, datetime

from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, Table, members

TASK = members("title", "project", title=TEXT, project=NUMBER, done=FLAG, due={"type": "string", "format": "date"})
QUERY = [
    {"name": name, "in": "query", "schema": schema}
    for name, schema in {"q": TEXT, "ordering": TEXT, "project": NUMBER, "limit": NUMBER, "offset": NUMBER}.items()
]
SEARCH = members(
    other=members(**{f"field{number}": TEXT for number in range(25)}),
    task=members(title=members(any_of={"type": "array", "items": TEXT})),
)


def tracker(change="", *, user_id=1, older=0):
    service, projects, tasks, notes = Service(), Table(), Table(), Table()
    service.tables = projects, tasks, notes
    for number in range(older):
        project = projects.add(name=f"older {number}", owner=user_id, created_at="2020-01-01T00:00:00Z")
        tasks.add(title=f"older {number}", project=project["id"], done=False, due=None)

    def fields(call):
        if "project" in call.body and call.body["project"] not in projects:
            raise Refuse(422, {"error": "no such project"})
        return {name: value for name, value in call.body.items() if name in TASK["properties"]}

    def number(call, name, default):
        if not (text := call.query.get(name, str(default))).isdecimal():
            raise Refuse(422, {"error": "invalid"})
        return int(text)

    @service.on("POST /projects", body=members("name", name=TEXT), creates=True)
    def create_project(call):
        return projects.add(name=call.body["name"], owner=user_id, created_at=datetime.now(UTC).isoformat())

    @service.on("GET /projects/{id}")
    def read_project(call, key):
        own = [task for task in tasks.values() if task["project"] == key and change != "count"]
        return (
            200,
            {**projects[key], "tasks": len(own)},
            {"Cache-Control": "public" if change == "cache" else "private"},
        )

    @service.on("PUT /projects/{id}", body=members("name", name=TEXT))
    def update_project(call, key):
        projects[key].update({"created_at": datetime.now(UTC).isoformat()} if change == "birth" else {})
        projects[key]["name"] = call.body["name"]
        return projects[key]

    @service.on("DELETE /projects/{id}")
    def delete_project(call, key):
        for table in (notes,) if change == "cascade" else (notes, tasks):
            for row in [row for row in table.values() if row["project"] == key]:
                table.remove(row["id"])
        return projects.remove(key)

    @service.on("POST /projects/{id}/notes", body=members("text", text=TEXT), creates=True)
    def create_note(call, key):
        return notes.add(project=projects[key]["id"], text=call.body["text"])

    @service.on("GET /projects/{id}/notes")
    def list_notes(call, key):
        return [note for note in notes.values() if note["project"] == projects[key]["id"] or change == "parent"]

    @service.on("GET /tasks", parameters=QUERY)
    def list_tasks(call):
        q, project, start = call.query.get("q", ""), number(call, "project", 0), number(call, "offset", 0)
        found = [task for task in tasks.values() if project in (0, task["project"])]
        found = [
            task for task in found if (q in task["title"] if change == "case" else q.lower() in task["title"].lower())
        ]
        return found[start : start + number(call, "limit", 20 if change == "page size" else 10)]

    @service.on("POST /tasks/search", body=SEARCH)
    def search_tasks(call):
        titles = None if change == "nested filter" else call.body.get("task", {}).get("title", {}).get("any_of")
        return [task for task in tasks.values() if titles is None or task["title"] in titles]

    def update_task(call, key):
        tasks[key].update(fields(call))
        return tasks[key]

    service.on(
        "POST /tasks", lambda call: tasks.add(**{"done": False, "due": None} | fields(call)), body=TASK, creates=True
    )
    service.on("GET /tasks/{id}", lambda call, key: tasks[key])
    service.on("PATCH /tasks/{id}", update_task, body={**TASK, "required": []})
    service.on("DELETE /tasks/{id}", lambda call, key: tasks.remove(key))
    return service
