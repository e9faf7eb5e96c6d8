-- A reader applies a migration to temporary copies of the tables that it writes. So that this stays
-- quick, nothing here writes to `files` or `listings`: new facts about a file get their own table.

-- What the host, or a link, has said of a file's bytes.
CREATE TABLE contents (
    file_id INTEGER PRIMARY KEY REFERENCES files,
    sha256 BLOB,
    size INTEGER,
    etag INTEGER  -- a short digest of it, which only has to show a change
);

-- The rare things that a link says.
CREATE TABLE link_marks (
    file_id INTEGER PRIMARY KEY REFERENCES files,
    yanked INTEGER NOT NULL,
    unhashed_sidecar INTEGER NOT NULL
);

-- Days on which a page listed a name that could not be read. Nothing covers them.
CREATE TABLE unreadable_days (
    package TEXT NOT NULL,
    variant TEXT NOT NULL,
    day TEXT NOT NULL,
    PRIMARY KEY (package, variant, day)
) WITHOUT ROWID;

-- Refusals are asked again, ever more rarely. One that has no row here is due.
CREATE TABLE gone_rechecks (
    file_id INTEGER PRIMARY KEY REFERENCES files,
    rounds INTEGER NOT NULL,   -- how often it has been asked again
    crawl_id INTEGER NOT NULL  -- the newest crawl when it was last asked
);

CREATE TABLE refusal_rechecks (
    package TEXT NOT NULL,
    day TEXT NOT NULL,
    rounds INTEGER NOT NULL,
    crawl_id INTEGER NOT NULL,
    asked_at INTEGER NOT NULL,
    PRIMARY KEY (package, day)
) WITHOUT ROWID;

-- What a crawl was narrowed to, one name a line. NULL where that was not recorded.
ALTER TABLE crawls ADD COLUMN packages TEXT;
ALTER TABLE crawls ADD COLUMN variants TEXT;

-- The last day for which the page was whole, when it first had its newest day.
ALTER TABLE pages ADD COLUMN settled_day TEXT;

-- Every page is read afresh, for the hashes and marks that format 2 did not keep.
UPDATE pages SET
    etag = NULL,
    settled_day = CASE
        WHEN date(read_at / 1000, 'unixepoch') BETWEEN last_day AND date(last_day, '+2 days')
        THEN date(read_at / 1000, 'unixepoch', '-3 days')
        ELSE date(last_day, '-3 days')
    END;

-- Format 2 covered days up to the clock, even when the page was stale. Keep the days that a page
-- still shows, and the unbroken runs of builds. A gap may be an outage or a hole, so it is probed.
CREATE TEMP TABLE evidenced AS
WITH
    built AS (SELECT DISTINCT package, day FROM releases WHERE day IS NOT NULL),
    numbered AS (
        SELECT *, julianday(day) - row_number() OVER (PARTITION BY package ORDER BY day) AS run
        FROM built
    ),
    runs AS (
        SELECT package, min(day) AS first_day, date(max(day), '-3 days') AS last_day
        FROM numbered GROUP BY package, run
    ),
    claims AS (SELECT * FROM coverage WHERE source = 'listing')
SELECT c.package, c.variant, max(c.first_day, r.first_day) AS first_day,
    min(c.last_day, r.last_day) AS last_day
FROM claims AS c JOIN runs AS r USING (package)
UNION ALL
SELECT c.package, c.variant, max(c.first_day, p.first_day), min(c.last_day, p.settled_day)
FROM claims AS c JOIN pages AS p ON p.path = ltrim(c.variant || '/', '/') || c.package || '/';

DELETE FROM coverage WHERE source = 'listing';

INSERT INTO coverage
SELECT package, variant, '', '', 'listing', first_day, max(last_day)
FROM evidenced WHERE first_day <= last_day GROUP BY package, variant, first_day;

DROP TABLE evidenced;

-- Its probes went past the newest build too, and knew only how torch's wheels are named.
UPDATE coverage SET last_day = min(last_day, (SELECT max(settled_day) FROM pages))
WHERE source = 'probe' AND EXISTS (SELECT 1 FROM pages WHERE settled_day IS NOT NULL);

DELETE FROM coverage WHERE source = 'probe' AND (
    first_day > last_day
    OR package NOT IN ('torch', 'torchvision', 'torchaudio')
    OR variant LIKE '%preview%'
);

INSERT OR REPLACE INTO settings
SELECT 'settled_day', max(settled_day) FROM pages WHERE settled_day IS NOT NULL GROUP BY NULL;

DROP VIEW wheel_details;
DROP VIEW wheels;
DROP VIEW file_rows;

-- `files_url` is set for a mirror that has only pages, which link to the files elsewhere.
CREATE VIEW file_rows AS
SELECT
    *,
    coalesce(
        (SELECT value FROM settings WHERE name = 'files_url'),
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
    strftime('%Y-%m-%dT%H:%M:%SZ', last_seen / 1000, 'unixepoch') AS last_seen,
    nullif(lower(hex(contents.sha256)), '') AS sha256,
    contents.size
FROM file_rows LEFT JOIN contents ON contents.file_id = file_rows.id;
