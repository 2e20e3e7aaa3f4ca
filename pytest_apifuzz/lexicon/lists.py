"""The words with which a list is paged, filtered and sorted."""

import re

from pytest_apifuzz.lexicon import phrases, vocabulary

# Pages

SURE_OFFSETS = phrases("offset skip page[offset]")
OFFSETS = SURE_OFFSETS | phrases("start start_at start_index")
MAYBE_OFFSETS = phrases("first from")
PAGE_NUMBERS = phrases("page page_number page_no page_num page_index")
CURSORS = vocabulary("cursor after token marker continue")
AFTER_AN_ITEM = phrases("starting_after marker")
SURE_PAGE_SIZES = phrases("limit per_page page_size page_limit max_results max_items max_page_size maximum_page_size")
PAGE_SIZES = SURE_PAGE_SIZES | phrases("size take top count max")
PAGING = PAGE_SIZES | OFFSETS | PAGE_NUMBERS | AFTER_AN_ITEM | phrases("cursor page[cursor] page_token next_page_token")
FORWARDS, BACKWARDS = vocabulary("next end after continue continuation"), vocabulary("prev previous before start first")
HAS_MORE = phrases("has_more has_next has_next_page more")
TOTALS = phrases(
    "total count total_count total_items total_elements total_results total_records total_size total_entries "
    "total_rows item_count num_results num_found records_total records_filtered filtered_count "
    "matched matches matching filtered found hits odata_count"
)
PAGE_COUNTS = phrases("total_pages page_count num_pages pages")
OF_NEXT_PAGES = vocabulary("next cursor page token meta paging pagination")
OF_OTHER_PAGES = vocabulary("next prev previous cursor more last first link continuation marker")
SAYS_PAGE_NUMBER = re.compile(r"page (number|index)|(number|index) of the page", re.IGNORECASE)
SAYS_FROM_ZERO = re.compile(r"\b(0|zero)-(based|indexed)", re.IGNORECASE)
SAYS_ROUGH_TOTAL = re.compile(
    r"estimat|approx|cached|regardless|unfiltered|before|ignor|without|(this|the|current) page|returned", re.IGNORECASE
)
SAYS_LEAST_SIZE = re.compile(r"\bmin|at least|between|\bhint|may (return|contain) more", re.IGNORECASE)

# Filters

FILTERING = vocabulary("filter where by eq equal exact is in any")
LOWER = vocabulary("min minimum gte ge gt from since after start above greater over newer")
UPPER = vocabulary("max maximum lte le lt to until till before end below less under older")
INCLUSIVE, EXCLUSIVE = vocabulary("gte ge lte le"), vocabulary("gt lt")
EVERYTHING = phrases("all any both *")
NEGATING = vocabulary("not ne neq exclude")
OF_A_TIME = vocabulary("at on date time datetime timestamp")
RANKED = vocabulary("level severity priority role permission access tier rank grade plan visibility scope")
"""To ask for one of these may be to ask for at least that."""
NO_FILTERS = vocabulary("language lang locale currency format timezone zone unit version view sort order depth mode")
"""A parameter of such a name may only choose how the items are shown."""
SAYS_FILTERS = re.compile(r"filter|\bonly\b", re.IGNORECASE)
POINTS_IN_TIME = phrases("since until before after")
SAYS_BOUND = re.compile(
    r"at least|at most|minimum|maximum|greater|less\b|more than|above|below|up to|before|after|since|until|[<>]"
    r"|higher|lower|later|earlier|newer|older|\bnear|within",
    re.IGNORECASE,
)
SAYS_INCLUSIVE = re.compile(r"inclusive|at least|at most|or equal|(on|at) or (after|before)|[<>]=", re.IGNORECASE)
SAYS_SWITCH = re.compile(
    r"includ|\balso|as well|\b(if|when|to) \W?(set|true|enabled)|\bonly\b(?!.*\b(this|given|whose|match|or))|\bhide",
    re.IGNORECASE,
)
"""A flag that switches a filter on, so that `false` need not filter at all."""
SAYS_CONDITIONAL = re.compile(
    r"ignor|overrid|preceden|only (if|when|applies|used|valid|works)|requires|together|either|any of|(?-i:\bOR\b)"
    r"|deprecated|no effect|not (yet )?(used|supported|implemented)|fuzzy|similar|boost|prefer",
    re.IGNORECASE,
)

# Orders

SORTING = vocabulary("sort order orderby sortby")
SORT_FIELDS = SORTING | vocabulary("by field key column on property")
DIRECTIONS = SORTING | vocabulary("direction dir")
ASCENDING, DESCENDING = vocabulary("asc ascending oldest"), vocabulary("desc descending newest latest")
SAYS_MINUS = re.compile(r"""['"`(]-\w*['"`)]|(with|prefix|by) -|minus|hyphen|\s-[a-z]""", re.IGNORECASE)
SAYS_SUFFIX = re.compile(r"\w([,:.])\(?(?:asc|desc)\b|['\"`]\w+( )desc\b")
SAYS_DEFAULT_ORDER = re.compile(r"\b(newest|oldest)( \w+)? first", re.IGNORECASE)
