-- Times are Unix milliseconds, and days are ISO dates. Users read the views at the end.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

-- A wheel's path is a folder, a release and a tag. Each repeats often, so each is stored once.
CREATE TABLE folders (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    variant TEXT,
    cuda TEXT
);

CREATE TABLE releases (
    id INTEGER PRIMARY KEY,
    spelling TEXT NOT NULL,
    version TEXT NOT NULL,
    package TEXT NOT NULL,
    day TEXT,
    UNIQUE (spelling, version)
);
CREATE INDEX releases_by_package ON releases (package, day);

CREATE TABLE tags (
    id INTEGER PRIMARY KEY,
    build TEXT NOT NULL,
    python TEXT NOT NULL,
    abi TEXT NOT NULL,
    platform TEXT NOT NULL,
    UNIQUE (build, python, abi, platform)
);

-- One METADATA text, which many wheels share. `requires` has one requirement a line,
-- and is NULL until the text has been read.
CREATE TABLE metadata (
    id INTEGER PRIMARY KEY,
    sha256 BLOB NOT NULL UNIQUE,
    requires TEXT,
    requires_python TEXT
);

-- Evidence only: the views derive a wheel's state from it.
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    release_id INTEGER NOT NULL REFERENCES releases,
    folder_id INTEGER NOT NULL REFERENCES folders,
    tag_id INTEGER NOT NULL REFERENCES tags,
    first_seen INTEGER,                       -- on a page, or answering a probe
    last_seen INTEGER,
    probed_at INTEGER,
    answered INTEGER,                         -- the last probe's result, while it still counts
    due INTEGER NOT NULL DEFAULT 0,           -- to be probed again, whatever its state
    uploaded_at INTEGER,
    sidecar_id INTEGER REFERENCES metadata,   -- as advertised by its link
    metadata_id INTEGER REFERENCES metadata,  -- as read from this very file
    UNIQUE (release_id, folder_id, tag_id)
);

-- What was known of a file before it was uploaded again under the same name.
CREATE TABLE reuploads (
    file_id INTEGER NOT NULL REFERENCES files,
    noticed_at INTEGER NOT NULL,
    earlier_uploaded_at INTEGER,
    earlier_metadata_id INTEGER REFERENCES metadata,
    PRIMARY KEY (file_id, noticed_at)
) WITHOUT ROWID;

CREATE TABLE pages (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('folder', 'package', 'flat', 'absent')),
    etag TEXT,
    read_at INTEGER NOT NULL,
    names TEXT NOT NULL,  -- one a line: a folder's links, or the variants that a page keeps current
    first_day TEXT,       -- the unbroken run of days that it lists
    last_day TEXT,
    frozen INTEGER NOT NULL
);

CREATE TABLE listings (
    file_id INTEGER NOT NULL REFERENCES files,
    page_id INTEGER NOT NULL REFERENCES pages,
    PRIMARY KEY (file_id, page_id)
) WITHOUT ROWID;
CREATE INDEX listings_by_page ON listings (page_id);

CREATE TRIGGER gone_wheel_listed_anew AFTER INSERT ON listings
BEGIN
    UPDATE files SET due = 1 WHERE id = new.file_id AND answered = 0;
END;

CREATE TRIGGER wheel_left_its_last_page AFTER DELETE ON listings
WHEN NOT EXISTS (SELECT 1 FROM listings WHERE file_id = old.file_id)
BEGIN
    UPDATE files SET answered = NULL WHERE id = old.file_id AND answered = 1;
END;

-- Days on which an absence means something. An empty variant, python or platform means any,
-- except that a probe speaks for a named variant only in that variant's own rows.
CREATE TABLE coverage (
    package TEXT NOT NULL,
    variant TEXT NOT NULL,
    python TEXT NOT NULL,
    platform TEXT NOT NULL,
    source TEXT NOT NULL CHECK (source IN ('listing', 'probe')),
    first_day TEXT NOT NULL,
    last_day TEXT NOT NULL,
    PRIMARY KEY (package, variant, python, platform, source, first_day)
) WITHOUT ROWID;

-- Guesses that were refused. Bit n of `days` stands for day n + 1 of the month.
CREATE TABLE refusals (
    package TEXT NOT NULL,
    folder TEXT NOT NULL,
    local TEXT NOT NULL,
    platform TEXT NOT NULL,
    python TEXT NOT NULL,
    abi TEXT NOT NULL,
    base TEXT NOT NULL,
    month TEXT NOT NULL,
    days INTEGER NOT NULL,
    PRIMARY KEY (package, folder, local, platform, python, abi, base, month)
) WITHOUT ROWID;

-- Commits of PyTorch's nightly branch, and the commit of main that each was cut from.
CREATE TABLE commits (
    nightly TEXT PRIMARY KEY,
    day TEXT NOT NULL,
    main TEXT NOT NULL,
    position INTEGER NOT NULL  -- on the branch, which orders two cuts of one day
) WITHOUT ROWID;

-- The `git_version` that a day's torch wheel reports: a commit of the nightly branch.
CREATE TABLE built_commits (
    day TEXT PRIMARY KEY,
    nightly TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE crawls (
    id INTEGER PRIMARY KEY,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    failures TEXT NOT NULL DEFAULT ''  -- one a line
);

CREATE VIEW file_facts AS
SELECT
    f.*, r.package, r.version, r.day, d.variant, d.cuda, t.python, t.abi, t.platform,
    r.spelling, t.build, d.path AS folder,
    r.spelling || '-' || r.version || CASE t.build WHEN '' THEN '' ELSE '-' || t.build END
        || '-' || t.python || '-' || t.abi || '-' || t.platform || '.whl' AS filename,
    CASE
        WHEN f.answered = 0 THEN 'gone'
        WHEN EXISTS (SELECT 1 FROM listings WHERE file_id = f.id) THEN 'listed'
        WHEN f.answered = 1 THEN 'unlisted'
        ELSE 'unchecked'
    END AS state
FROM releases AS r
CROSS JOIN files AS f ON f.release_id = r.id  -- CROSS fixes the order: releases first
CROSS JOIN folders AS d ON d.id = f.folder_id
CROSS JOIN tags AS t ON t.id = f.tag_id;

CREATE VIEW file_rows AS
SELECT
    *,
    coalesce(
        (SELECT value FROM settings WHERE name = 'index_url'),
        'https://download.pytorch.org/whl/nightly/'
    ) || folder || replace(replace(filename, '+', '%2B'), ' ', '%20') AS url,
    strftime(
        '%Y-%m-%dT%H:%M:%SZ',
        CASE state WHEN 'unchecked' THEN NULL WHEN 'listed' THEN last_seen ELSE probed_at END / 1000,
        'unixepoch'
    ) AS checked_at
FROM file_facts;

CREATE VIEW wheels AS
SELECT
    package, version, day AS date, variant, cuda, python, abi, platform,
    filename, url, state, checked_at
FROM file_rows;

CREATE VIEW wheel_details AS
SELECT
    package, version, day AS date, variant, cuda, python, abi, platform,
    filename, url, state, checked_at,
    folder || filename AS path,
    strftime('%Y-%m-%dT%H:%M:%SZ', uploaded_at / 1000, 'unixepoch') AS uploaded_at,
    (SELECT lower(hex(sha256)) FROM metadata WHERE id = sidecar_id) AS sidecar_sha256,
    strftime('%Y-%m-%dT%H:%M:%SZ', first_seen / 1000, 'unixepoch') AS first_seen,
    strftime('%Y-%m-%dT%H:%M:%SZ', last_seen / 1000, 'unixepoch') AS last_seen
FROM file_rows;
