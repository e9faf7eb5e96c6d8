-- The GPU architectures that a CUDA torch wheel was built for, as read from the wheel itself.
CREATE TABLE architectures (
    file_id INTEGER PRIMARY KEY REFERENCES files,
    names TEXT NOT NULL  -- such as 'sm_75 compute_120'; empty if the wheel does not say
);
