"""The names of parameters and fields, by what they are likely to hold."""

from pytest_apifuzz.lexicon import KEYS, ROLES, VERSIONS, phrases, vocabulary

# What a field is

PROSE = vocabulary(
    "name title description note text body comment summary content label headline heading subject caption message "
    "bio biography remark address street city company phone"
)
NOT_EDITED = (KEYS | VERSIONS | vocabulary("password secret")) - PROSE
SET_BY_SERVER = vocabulary(
    "status state type kind role admin owner creator created currency balance format version email verified default "
    "initial plan region"
)
"""Words for what is often fixed at creation, or changed only by an action or by somebody with more rights."""
MEANS_OF_ACCESS = vocabulary("url link token")
SELF_CHANGING = VERSIONS | vocabulary("last latest updated modified seen accessed timestamp time")
SECRETS = vocabulary("password secret token")
RESTRICTING = vocabulary(
    "archived disabled deleted closed locked paused draft restricted prohibit suspended blocked hidden dry must only"
)
NAME_LIKE = "name|title|slug|key|login|username|nickname|handle|alias|code|sku|label|tag|identifier|reference"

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

SEARCHES = vocabulary("q query search keyword term")
OFFSETS = phrases("offset skip start start_at start_index page[offset]")
PAGE_NUMBERS = phrases("page page_number page_no page_num page_index")
CURSORS = vocabulary("cursor after token marker")
PAGE_SIZES = phrases("limit per_page page_size size max_results take top count")
FIELD_SELECTORS = frozenset({"fields", "select", "omit", "mask", "projection", "columns", "attributes"})

# How long the server waits

TIME_UNITS = "ms|millis|millisecond|msec|s|sec|second|minute|time|duration"
WAIT_LENGTHS = (
    rf"(wait|waiting|timeout|time_out|delay|sleep|long_?poll)(_in)?(_({TIME_UNITS}))*"
    rf"|(block|poll|hold)(_({TIME_UNITS}))+"
)
WAIT_SWITCHES = r"wait(_(for|until)(_\w+)?)?|watch|follow|tail|block|blocking|(long_?)?poll(ing)?|stream(ing)?"
