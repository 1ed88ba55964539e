-- await, where no other connection is needed.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT fence, run_id AS run FROM lease('await', 'a', '1 hour') \gset
SELECT * FROM await('await', 'none', '5 ms'); :code
SELECT * FROM await('await', 'a', '5 ms', :'run'); :code
SELECT complete('await', 'a', '"old"', :fence, '\x00');
SELECT * FROM await('await', 'a', '0');
SELECT * FROM await('await', 'a', '1000000 years', :'run');

-- Another run's outcome is neither returned nor raised.
SELECT * FROM await('await', 'a', '5 ms', gen_random_uuid()); :code
SELECT fence FROM lease('await', 'b', '1 hour', on_lapse => 'stop') \gset
SELECT release('await', 'b', :fence);
SELECT * FROM await('await', 'b', '1 hour'); :code
SELECT * FROM await('await', 'b', '0', :'run'); :code
SELECT fail('await', 'b', '"no"', :fence);
SELECT * FROM await('await', 'b', '1 hour');

-- It sees what time alone does.
SELECT submitted FROM submit('await', 'late', deadline => '50 ms');
SELECT * FROM await('await', 'late', '1 hour');
SELECT claimed FROM lease('await', 'lost', '50 ms', on_lapse => 'stop');
SELECT * FROM await('await', 'lost', '1 hour'); :code

BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT * FROM await('await', 'a', '0'); :code
ROLLBACK;
BEGIN READ ONLY;
SELECT result FROM await('await', 'a', '0');
ROLLBACK;
