"""The names of parameters and fields, by what they are likely to hold."""

from pytest_apifuzz.lexicon import KEYS, ROLES, VERSIONS, phrases, vocabulary

# What a field is

PROSE = vocabulary(
    "name title description note text body comment summary content label headline heading subject caption message "
    "bio biography remark address street city company phone"
)
NAMES = phrases("name title")
PASSWORD, USER_NAME = "password|passwd|pwd", "user|username|user_name|login|email|identifier|identity"
"""Patterns for the end of a name."""
NOT_EDITED = (KEYS | VERSIONS | vocabulary("password secret")) - PROSE
SET_BY_SERVER = vocabulary(
    "status state type kind role admin owner creator created currency balance format version email verified default "
    "initial plan region"
)
"""Words for what is often fixed at creation, or changed only by an action or by somebody with more rights."""
MEANS_OF_ACCESS = vocabulary("url link token")
SELF_CHANGING = VERSIONS | vocabulary("last latest updated modified seen accessed timestamp time")
DERIVED = vocabulary(
    "slug key path url link handle display sort normalized canonical search full summary excerpt preview html total "
    "count length size hash"
)
"""Words for what a server may work out anew from other fields, although a client can set it too."""
POSITIONS = vocabulary("position rank order index sequence priority weight default primary active current")
"""Words for what one resource has at the expense of its siblings."""
WORKFLOW = vocabulary("status state stage verified approved reviewed published draft confirmed moderated valid read")
"""Words for what an edit may take back on purpose."""
SPANS_OF_TIME = vocabulary("millisecond ms second minute hour day week month year time")
FROM_NOW = vocabulary("left remaining until since ago old")
BY_THE_CLOCK = vocabulary("uptime elapsed took latency ttl expire expiry overdue delta")
TALLIES = vocabulary("count total sum number num average avg mean min max size")
OF_WRITES = vocabulary("created updated modified")
OF_EDITS = vocabulary("edit update change write save history log event audit generation sequence activity request")
"""Words for what counts or lists the writes themselves."""
OF_REFUSALS = OF_EDITS | vocabulary("attempt try retry fail failure error denied decline lock remaining status state")
"""Words for what a server may note when it refuses a request."""
VERSION_NAMES = phrases("version revision rev etag lock_version row_version resource_version expected_version")
IDEMPOTENCY_KEYS = phrases("idempotency_key idempotency_token idempotence_key")
RECEIVING = vocabulary("to target destination dest recipient receiver payee beneficiary")
"""Words for a resource of somebody else's that anyone may name."""
SECRETS = vocabulary("password secret token")
RESTRICTING = vocabulary(
    "archived disabled deleted closed locked paused draft restricted prohibit suspended blocked hidden dry must only "
    "built builtin immutable"
)
OF_SWITCHES = vocabulary("enable disable has is allow use support feature active")
NAME_LIKE = "name|title|slug|key|login|username|nickname|handle|alias|code|sku|label|tag|identifier|reference"
OF_OWN_LINKS = vocabulary("self href url uri link location name id created")
OF_RESULTS = vocabulary("created entity resource result")
MAY_BE_KEYS = KEYS | vocabulary("alias href")
JOBS = vocabulary("task job operation status")

# What a write acts on

NAMING = (KEYS | vocabulary("email path url")) - vocabulary("title sha hash ref")
SELECTING = vocabulary("filter where query criteria selector selection target update change operation")
"""An id inside these is the id of what is written."""
PARTIES = ROLES | vocabulary(
    "x into onto with other duplicate src dst dest sender receiver winner loser master primary"
)
"""Words that say what part a record plays, and nothing of its kind."""
BOUNDS = vocabulary("before after since until older newer than below above up max min")
ALL_FLAGS = phrases("all select_all delete_all apply_to_all everything invert")
REMOVING = vocabulary("replace overwrite purge prune truncate wipe clear reset delete remove drop")
THE_OTHERS = vocabulary("existing all other old missing previous first")

# What a read shows

FILES = vocabulary("file filename path folder directory dir name template document page key")
SEARCHES = vocabulary("q query search keyword term")
FIELD_SELECTORS = frozenset({"fields", "select", "omit", "mask", "projection", "columns", "attributes"})

# How long the server waits

TIME_UNITS = "ms|millis|millisecond|msec|s|sec|second|minute|time|duration"
WAIT_LENGTHS = (
    rf"(wait|waiting|timeout|time_out|delay|sleep|long_?poll)(_in)?(_({TIME_UNITS}))*"
    rf"|(block|poll|hold)(_({TIME_UNITS}))+"
)
WAIT_SWITCHES = r"wait(_(for|until)(_\w+)?)?|watch|follow|tail|block|blocking|(long_?)?poll(ing)?|stream(ing)?"
OF_TOKENS = vocabulary("token refresh access")
