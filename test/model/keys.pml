/*
 * The key protocol of src/keys/README.md, for spin: three transactions claim one key, while it
 * expires and a purge runs.  It checks that the work commits at most once in each life of the key,
 * that a replay gives the committed outcome, and that nobody waits for ever.
 *
 * Defining WITHOUT_X removes the rule X, and test/model/run requires each removal to fail.  The
 * primary key is left out, so that the protocol has to be right without that backstop.
 */
#define CLIENTS 3
#define PURGE CLIENTS
#define NOBODY 255

mtype = {nothing, placeholder, outcome, deletion};

byte lock = NOBODY;

/* The committed row: whose outcome it holds, and whether its ttl has passed. */
byte stored = NOBODY;
bool expired;

/* What each open transaction has written, and whether it is halfway through a write. */
mtype written[CLIENTS + 1] = nothing;
bool writing[CLIENTS + 1];

/* The work that has committed since the key last expired, and who did it. */
byte effects;
byte effect_by = NOBODY;

inline take_lock()
{
	atomic { lock == NOBODY || lock == me -> lock = me }
}

inline drop_lock()
{
	atomic { if :: lock == me -> lock = NOBODY :: else fi }
}

/* Sets "busy" to another transaction that has written the key, and "found" to an outcome's owner. */
inline probe()
{
	atomic {
		busy = NOBODY;
		found = (expired -> NOBODY : stored);
		for (other : 0 .. CLIENTS) {
			if
			/* A search with a dirty snapshot can miss a row that is being replaced. */
			:: other != me && writing[other] -> found = NOBODY
#ifndef WITHOUT_SEEING_UNCOMMITTED_ROWS
			:: other != me && written[other] != nothing ->
				busy = other;
				found = (written[other] == outcome -> other : found)
#endif
			:: else
			fi
		}
		other = 0;
		is_true = (found == effect_by)
	}
}

inline write(row)
{
	writing[me] = true;
	atomic { written[me] = row; writing[me] = false }
}

inline end_transaction()
{
	written[me] = nothing;
	drop_lock()
}

proctype client(byte me)
{
	byte busy, found, other, work;
	bool is_true, has_placeholder;

	/* A session that expects a replay looks before it locks. */
	if
	:: skip
	:: probe();
		if
#ifdef WITHOUT_REPLAYING_ONLY_WHAT_IS_COMMITTED
		:: found != NOBODY -> goto replay
#else
		:: found != NOBODY && busy == NOBODY -> goto replay
#endif
#ifdef WITHOUT_BELIEVING_NO_ROW_ONLY_UNDER_THE_LOCK
		:: found == NOBODY && busy == NOBODY -> take_lock(); goto granted
#endif
		:: else
		fi
	fi;

look:
	take_lock();
	probe();
	if
	:: busy != NOBODY ->
#ifndef WITHOUT_UNLOCKING_BEFORE_A_WAIT
		drop_lock();
#endif
		written[busy] == nothing;
		goto look
	:: busy == NOBODY && found != NOBODY -> goto replay
	:: else
	fi;

granted:
	/* Past its budget of locks, a transaction holds the key with a row. */
	if
	:: skip
	:: has_placeholder = true;
#ifndef WITHOUT_A_PLACEHOLDER_IN_PLACE_OF_THE_LOCK
		write(placeholder);
#endif
		drop_lock()
	fi;
	work++;

held:
	if
	:: goto abort

	/* release, by a caller that turned out to have nothing to do */
	:: work = 0; goto abort
#ifdef WITHOUT_REFUSING_ITS_OWN_CLAIM
	:: work == 1 -> goto look
#endif
#ifdef WITHOUT_REFUSING_TO_COMMIT_AN_OPEN_CLAIM
	:: goto commit
#endif
	:: skip
	fi;

	/* complete */
#ifndef WITHOUT_LOCKING_TO_REPLACE_A_PLACEHOLDER
	take_lock();
#endif
#ifdef WITHOUT_WRITING_BEFORE_UNLOCKING
	drop_lock();
#endif
	write(outcome);
	if
	:: has_placeholder -> drop_lock()
	:: else
	fi;

	/* If a savepoint came between the claim and this, a rollback to it opens the claim again. */
	if
	:: drop_lock()
	:: skip;
#ifdef WITHOUT_HOLDING_WHILE_A_ROLLBACK_COULD_REOPEN
		drop_lock();
#endif
		if
		:: written[me] = (has_placeholder -> placeholder : nothing); goto held
		:: skip
		fi
	fi;
	if
	:: goto abort
	:: skip
	fi;

commit:
	atomic {
		effects = effects + work;
		effect_by = me;
		assert(effects <= 1);
		if
		:: written[me] == outcome -> stored = me; expired = false
		:: else
		fi;
		written[me] = nothing
	}
	goto abort;

replay:
	assert(is_true);

abort:
	end_transaction()
}

/* The sweep proposes a key that it saw expired, which may be in use again by the time it locks. */
proctype purge(byte me)
{
	byte busy, found, other;
	bool is_true;

end:
	expired;
	atomic {
		if
		:: lock == NOBODY -> lock = me
#ifdef WITHOUT_PURGE_SKIPPING_A_LOCKED_KEY
		:: else
#else
		:: else -> goto done
#endif
		fi
	}
	probe();
	if
#ifndef WITHOUT_PURGE_SKIPPING_A_WRITTEN_KEY
	:: busy != NOBODY -> goto done
#endif
#ifndef WITHOUT_PURGE_JUDGING_AGAIN
	:: busy == NOBODY && found != NOBODY -> goto done
#endif
	:: else
	fi;
	write(deletion);
	drop_lock();
	if
	:: atomic { stored = NOBODY; expired = false; written[me] = nothing }
	:: skip
	fi;
done:
	end_transaction()
}

proctype clock()
{
end:
	atomic { stored != NOBODY -> expired = true; effects = 0 }
}

init
{
	atomic { run client(0); run client(1); run client(2); run purge(PURGE); run clock() }
}
