-- Versions that an imported text pins. They name no file, but say what to ask for.
CREATE TABLE leads (
    package TEXT NOT NULL,
    version TEXT NOT NULL,
    variant TEXT NOT NULL,  -- empty if the text did not say
    is_searched INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (package, version, variant)
) WITHOUT ROWID;

-- Exact versions for which every likely name was refused, for one target.
CREATE TABLE missing_pins (
    package TEXT NOT NULL,
    version TEXT NOT NULL,
    variant TEXT NOT NULL,
    python TEXT NOT NULL,
    platform TEXT NOT NULL,
    day TEXT NOT NULL,
    PRIMARY KEY (package, version, variant, python, platform)
) WITHOUT ROWID;
