-- Releases and release candidates. Their wheels and pages are stored beside the nightlies', with
-- `stable/` or `test/` before the path, so no table of files has to change.

ALTER TABLE folders ADD COLUMN channel TEXT NOT NULL DEFAULT 'nightly';

-- Only an import, or a mirror's own layout, can have made such a folder before.
UPDATE folders SET channel = substr(path, 1, instr(path, '/') - 1), variant = NULL
WHERE path GLOB 'stable/*' OR path GLOB 'test/*';

UPDATE folders SET variant = nullif(
    substr(path, length(channel) + 2, max(0, instr(substr(path, length(channel) + 2), '/') - 1)), ''
) WHERE channel != 'nightly';

UPDATE folders SET
    cuda = substr(CAST(substr(variant, 3) AS INTEGER) / 10, 1)
        || '.' || (CAST(substr(variant, 3) AS INTEGER) % 10)
WHERE channel != 'nightly' AND variant GLOB 'cu[0-9][0-9]*';

DROP VIEW wheel_details;
DROP VIEW wheels;
DROP VIEW file_rows;
DROP VIEW file_facts;

-- `day` is the one in the version, which a stray file among the releases can have too.
CREATE VIEW file_facts AS
SELECT
    f.*, r.package, r.version, r.day, d.variant, d.cuda, t.python, t.abi, t.platform,
    r.spelling, t.build, d.path AS folder, d.channel,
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

-- Where the nightlies' files are. `files_url` is set for a mirror that has only pages.
CREATE VIEW files_root AS
SELECT coalesce(
    (SELECT value FROM settings WHERE name = 'files_url'),
    (SELECT value FROM settings WHERE name = 'index_url'),
    'https://download.pytorch.org/whl/nightly/'
) AS root;

-- The other channels lie beside a root that ends in nightly/, and below any other.
CREATE VIEW file_rows AS
SELECT
    *,
    CASE channel WHEN 'nightly' THEN day END AS date,
    CASE
        WHEN channel = 'nightly' OR (SELECT root NOT GLOB '*://*/nightly/' FROM files_root)
        THEN (SELECT root FROM files_root) || folder
        ELSE (SELECT substr(root, 1, length(root) - 8) FROM files_root)
            || substr(folder, CASE channel WHEN 'stable' THEN 8 ELSE 1 END)
    END || replace(replace(filename, '+', '%2B'), ' ', '%20') AS url,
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
FROM file_rows WHERE channel = 'nightly';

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
FROM file_rows LEFT JOIN contents ON contents.file_id = file_rows.id WHERE channel = 'nightly';

CREATE VIEW release_wheels AS
SELECT
    channel, package, version, variant, cuda, python, abi, platform,
    filename, url, state, checked_at,
    folder || filename AS path,
    nullif(lower(hex(contents.sha256)), '') AS sha256,
    contents.size
FROM file_rows LEFT JOIN contents ON contents.file_id = file_rows.id WHERE channel != 'nightly';
