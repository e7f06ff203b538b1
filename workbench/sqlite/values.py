"""Which of someone's values may be shown: a list of what to hide would always miss something."""

import re
from functools import lru_cache

# Words that programs choose from. None is also a usual surname, or tells of health, belief or sex.
_COMMON_WORDS = frozenset(
    """
    trace debug info information notice warn warning error err fatal critical severe verbose alert
    emergency log audit exception

    new open opened closed active inactive enabled disabled pending queued scheduled waiting ready
    idle busy running started starting stopped stopping paused resumed done complete completed
    finished succeeded success successful ok failed failure fail passed crashed canceled cancelled
    aborted interrupted skipped pruned retry retrying timeout expired stale dead deleted removed
    archived trashed hidden visible draft published unpublished approved rejected accepted declined
    denied resolved unresolved processing processed streaming sent received delivered read unread
    synced dirty cached locked unlocked blocked valid invalid created updated changed added modified
    inserted in_progress todo online offline connected disconnected uploaded downloaded

    user assistant system developer tool function agent bot admin owner member guest anonymous
    editor viewer client server worker manual auto automatic webhook trigger cron api cli web

    true false yes no on off null none unknown other default all any low medium high normal public
    private internal external local remote global main primary secondary inbound outbound input
    output stdin stdout stderr production staging development test

    get post put patch delete head options create insert update upsert remove add set write

    text string integer int float number boolean bool object array list blob binary json xml html
    markdown csv pdf png jpeg jpg gif svg image audio video file folder directory link url document
    message event request response result reasoning thinking comment note task job step session
    thread snapshot checkpoint delta diff chunk part summary progress status heartbeat metric span
    tool_call tool_use tool_result function_call edit bash build undo search fetch
    """.split()
)

# What programmers build names from. Too wide for values: an address's "street" is not a status.
_WORDS_OF_CODE = _COMMON_WORDS | frozenset(
    """
    abandoned ability abort about absolute abstract accept access account accuracy ack acknowledge
    acl acp acquire action activate activation activity actor actual adapter addition additional
    addon address adjust advance advisory after again age aggregate aggregator alarm album algorithm
    alias align alive alloc allow alpha alt alternative amount analysis analytics analyze ancestor
    anchor and angle animation annotate annotation answer app append application apply approval
    approve arch archive area arg argument argv arn around arrival article artifact artist as ask
    aspect assert asset assign assignee assignment ast async at attach attachment attempt attr
    attribute audience auth authenticate authentication author authorization authorize automation
    autosave aux auxiliary availability available avatar average avg await awareness axis back
    backend backfill background backlog backoff backup bad badge balance banner bar base base64
    baseline bases basic basket batch battery bearer before begin behavior benchmark beta between
    bias big billing bin bind bio bit bitmap block blog board body book bookmark boot bootstrap
    border bottom bound boundary box branch brand breadcrumb break breakpoint bridge brightness
    broadcast broadcaster broker browse browser bucket budget buffer bug builder bulk bundle button
    by byte cache calculate calendar call callback caller camera campaign can cancel candidate
    canonical canonicalize canvas cap capability capacity caption capture card cart catalog catch
    category cause cell center cert certificate chain challenge change channel chapter char
    character charge charset chart chat check checker checkout checksum child children choice
    citation city claim class classification clean cleaner cleanup clear click clip clipboard clock
    clone close cloud cluster cmd code codec codex col collab collect collection collector color
    colour cols column combine command commit common compact compaction compactor company compare
    compile compiler completion component compose composer compress compression compute concurrency
    condition conf confidence config configuration configure confirm conflict connect connection
    connector console const constant constraint consume consumer contact container content context
    continuation continue contract control controller conversation convert cookie coord coordinate
    coordinator copy core correlation cost count counter country coupon cover coverage cpu crash
    creation creator credential credit criteria crop css ctx culprit currency current cursor custom
    customer
    cwd cycle daemon daily dashboard data database dataset date datetime day db deadline debounce
    decide decision declaration decline decode decoder decoration decrypt dedupe deep def defer
    define definition defn delay delegate deletion delivery demo dep department dependency deploy
    deployment depth derive desc describe description descriptor design desktop dest destination
    destroy detach detail detect detection dev device diagnostic diagram dialog dict dictionary
    digest dim dimension dir direct direction disable discard disconnect discount discover discovery
    disk dispatch dispatcher display dispose distance distribution doc dom domain dot download drain
    draw drift driver drop dry dst due dump duplicate duration dynamic each edge edition effect
    effective effort elapsed element else email embed embedding emit emoji empty enable encode
    encoder encoding encrypt end endpoint energy engine enqueue enrich enrichment ensure enter
    entity entry enum env envelope environment episode epoch equal estimate etag eval evaluate
    evaluation evaluator every evict evidence exact example exceed exchange exclude exec executable
    execute execution executor exist exit expand expect experiment expiration expire expiry explain
    explanation export expr expression ext extend extension extra extract face facet fact factor
    factory fallback family fast favicon favorite feature fee feed feedback fetcher fiber field
    figure filename filepath filesystem fill filter final finalize find fingerprint finish first fix
    flag flat flow flush fn focus fold follow font footer for force forecast foreign fork form
    format formatter formula forward found fraction fragment frame framework free frequency fresh
    from front frontend fs full fullname func future game gap gateway gc general generate generation
    generator generic geo geometry getter git github given glob goal gpu grad gradient grammar graph
    grid group guard guid guide half handle handler handoff handshake hardware has hash header
    heading headless headline health heap heavy height hello help helper hex hide highlight hint
    histogram history hit home hook host hostname hour hover href http https huge humidity hydrate
    hydration hyperparam hyperparameter icon id ident identifier identity idx if ignore img impl
    implement implementation import importer in inbox include incoming increment indent index
    indexer indicate indicator indices infer inference ingest ingestion ingredient inherit init
    initial initialize inline inner inspect install installation instance instruction instrument
    integration intent interaction interface intermediate interrupt interval into intro invalidate
    inventory invitation invite invocation invoice invoke io ip is iso issue issuer item iter
    iteration join journal js jsonl jwt keep kernel key keybinding keyboard keyset keyword kill kind
    knowledge kv kwargs label lang language large last lat latency latest latitude launch launcher
    layer layout lazy leaf lease leave left legacy legend len length level lib library license
    lifecycle lifetime light like limit line lineage linear lineno lint linux listen listener
    literal live llm lng load loader loc locale locate location lock logger login logit logo logout
    logprob lon longitude lookup loop loss lower lsp machine macro mail maintain maintenance make
    manage management manager manifest many map mapper margin markup mask match matcher material
    materialize math matrix max maximum maybe mcp md md5 mean measure measurement media median
    membership memo memory mention menu merge mesh meta metadata method middle middleware migrate
    migration migrator millis mime mimetype min mine minimum minor minute mirror misc miss mobile
    mock modal mode model modification modifier modify module moment monitor month more most mount
    move mro ms msg mtime multi must mutation mute mutex my name namespace native nav navigation
    need neighbor nest nested net network next node noise nonce norm normalize not notebook
    notification notify now ns num numeric oauth obj observation observe observer occur odd of offer
    offset old once one only onto op opacity operation operator opt optim optimizer option optional
    or orchestration orchestrator order ordinal org organization orientation origin original orphan
    os otel otlp our out outbox outcome outer outgoing outline over overall overflow overlay
    overload override overview own pack package packet pad padding page pagination pair palette pane
    panel paragraph parallel param parameter parent parked parse parser partial participant
    partition pass passage password past paste path pathname pattern pause payload payment peak peer
    per percent percentage perf perform performance period permission persist persisted persistence
    persistent phase phone photo pick picture pid piece pin ping pipe pipeline pivot pixel pkg place
    placeholder plain plan planner platform play playback player playlist plot plugin point pointer
    policy poll poller polygon pong pool popup port portable portal pos position postal power pr pre
    precision predicate predict prediction pref preference prefix prepare presence present preset
    press pressure prev preview previous price print prior priority privacy probability probe
    problem proc procedure process processor produce producer product profile program project
    projection projector promise promote prompt proof prop property proposal propose proto protocol
    provenance provide provider provision provisional proxy prune pty pub publish publisher pull
    purchase purge purpose push qty quality qualname quantity query question queue quick quota quote
    radius random range rank rate rating ratio raw rbac reach react reaction reactor reader
    readiness real reap reaper reason rebuild recall receipt receive receiver recent recipe
    recipient recommendation recompute reconcile reconnect record recover recovery rect recurrence
    redact redirect redo reduce ref reference referrer refresh refund regenerate regeneration regex
    region register registration registry regular reindex reject related relation relationship
    relative relay release reload remain reminder rename render renderer renew reorder repair repeat
    replace replacement replay replayer replica reply repo report repository repr req require
    requirement res rescan reserve reset resize resolution resolve resolver resource respond rest
    restart restore restriction resume retain retention retrieval retrieve return reuse reverse
    revert review revision revoke reward rewrite right role roll rollback rollout room root rotate
    rotation round route router row rpc rule run runner runtime safe safety sale salt same sample
    sandbox sanitize save scale scan scanner scenario scene schedule scheduler schema scheme scope
    score scratch screen screenshot script scroll sdk season sec second secret section secure
    security seed seek seen segment select selection selector self send sender sensor sentence sep
    separator seq sequence serial serialize serializer series serve service setter setting settle
    settlement setup severity sha sha1 sha256 shadow shape shard share sheet shell shift ship shop
    shortcut shot should show shutdown sibling side sidebar sig sign signal signature similar
    similarity simple since single sink site size skill skip sku slice slide slim slot slow slug
    small snippet snooze socket soft software solution some sort sound source space sparse spawn
    speaker spec special specific speech speed split sprite sql sqlite src ssh ssl stack stacktrace
    stage stamp standard star start startup stash stat state statement static statistic std steer
    sticker stmt stock stop storage store story str strategy stream streamer street strength strict
    strip stroke struct structure style sub subagent subject submission submit subscribe subscriber
    subscription subtitle subtotal subtype suffix suggest suggestion suite sum summarize supersede
    supervisor supply support surface survey suspend swap sweep switch symbol sync syncer syntax
    synthetic sys tab table tag tail take target tax team teardown telemetry temp temperature
    template temporary tenant tensor term terminal terminate territory texture than that the theme
    then this threshold throttle through thumb thumbnail tick ticket tier tile time timeline timer
    timestamp timezone timing tip title tls tmp to toast today toggle token tokenizer tone too
    toolbar tooltip top topic total touch traceback track tracker traffic trail train transaction
    transcript transcription transfer transform transformer transition translate translation
    transport trash tree trend trial trim trip truncate trust try ts ttl tuple turn tween two tx txt
    typ type tz ua ui uid unarchive unbound under underlying unique unit unix unlink unlock unpin
    unsafe unsettle unsubscribe until up updater upgrade upload uploader upper upstream uptime uri
    usage use used username utc utf8 util uuid v1 v2 v3 val validate validation validator value var
    variable variance variant vcs vec vector velocity vendor verdict verification verify version
    vertex vertices via view viewport violation virtual visibility visit visitor vocab voice volume
    vote wait wake wal wallet want warm warmup was watch watcher watermark waveform way weather
    websocket webview week weight welcome what when where which while why widget width wifi win
    window wire with within without word work workflow workload workspace worktree wrap wrapper
    writer ws yaml year yield zip zone zoom
    """.split()
)
_ENDINGS = {"s": [""], "es": [""], "ies": ["y"], "ied": ["y"], "ed": ["", "e"], "ing": ["", "e"]}
_WORD = re.compile(r"(?:[A-Z]+(?![a-z])|[A-Z]?[a-z]+)[0-9]*|[^-_.:$@]")
_LONGEST_NAME = 100


def is_common_word(text: str) -> bool:
    """Whether it says nothing of anyone, as a log level, a status or a role does. In any case."""
    return len(text) < 20 and text.isascii() and text.lower().replace("-", "_") in _COMMON_WORDS


@lru_cache(maxsize=4096)
def is_known_name(text: str) -> bool:
    """Whether it is made only of words that code uses, as `toolCallId` and `thread.created` are."""
    words = words_in(text) if len(text) <= _LONGEST_NAME else []
    others = [word for word in words if not is_word_of_code(word)]
    has_a_letter = len(others) == 1 and len(others[0]) == 1 and others[0].isalnum()  # as in `x`
    return bool(words) and text.isascii() and (not others or has_a_letter)


def words_in(name: str) -> list[str]:
    """Split at separators and capitals. Any other character is a word of its own."""
    return _WORD.findall(name)


def is_word_of_code(word: str) -> bool:
    word = word.lower()
    stems = [word, word[:-1] if word[-1:].isdigit() else word]  # as in `line2`
    for ending, restored in _ENDINGS.items():
        if word.endswith(ending) and len(stem := word.removesuffix(ending)) >= 2:
            stems += [stem + each for each in restored if len(stem) > 2 or ending == "s"]
            stems += [stem[:-1]] if stem[-1] == stem[-2] else []  # as in `pinned`
    return not _WORDS_OF_CODE.isdisjoint(stems)
