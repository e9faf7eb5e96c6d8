-- 434 torch wheels from a public listing of the index made in March 2024: one a day, for
-- CPython 3.9 on Linux x86-64. They enter with no evidence, and cover no day.

CREATE TEMP TABLE builtin AS
WITH RECURSIVE
    runs (variant, cuda, base, day, last_day) AS (
        VALUES
            ('cu118', '11.8', '2.0.0', '2022-12-21', '2023-02-25'),
            ('cu118', '11.8', '2.1.0', '2023-03-02', '2023-04-10'),
            ('cu121', '12.1', '2.1.0', '2023-04-11', '2023-09-02'),
            ('cu121', '12.1', '2.2.0', '2023-09-06', '2023-12-10'),
            ('cu121', '12.1', '2.3.0', '2023-12-14', '2024-03-11'),
            ('cu121', '12.1', '2.4.0', '2024-03-16', '2024-03-17')
    ),
    days AS (
        SELECT * FROM runs
        UNION ALL
        SELECT variant, cuda, base, date(day, '+1 day'), last_day FROM days WHERE day < last_day
    )
SELECT variant, cuda, day, base || '.dev' || replace(day, '-', '') || '+' || variant AS version
FROM days
WHERE day NOT IN ('2023-02-21', '2023-02-22', '2023-04-15', '2023-10-31', '2024-01-12');

INSERT OR IGNORE INTO folders (path, variant, cuda)
SELECT DISTINCT variant || '/', variant, cuda FROM builtin;

INSERT OR IGNORE INTO releases (spelling, version, package, day)
SELECT 'torch', version, 'torch', day FROM builtin ORDER BY day;

INSERT OR IGNORE INTO tags (build, python, abi, platform)
VALUES ('', 'cp39', 'cp39', 'linux_x86_64');

INSERT OR IGNORE INTO files (release_id, folder_id, tag_id)
SELECT r.id, d.id, t.id
FROM builtin AS b
JOIN releases AS r ON r.spelling = 'torch' AND r.version = b.version
JOIN folders AS d ON d.path = b.variant || '/'
JOIN tags AS t ON (t.build, t.python, t.abi, t.platform) = ('', 'cp39', 'cp39', 'linux_x86_64');

DROP TABLE builtin;
