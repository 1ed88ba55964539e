/*
 * A fenced lease, for spin: three workers charge a provider under one key, and two reconcilers
 * settle it.  Any of them may stall or die at any step.  It checks that the provider charges at most
 * once, that the ledger is credited at most once and only for a charge, that every replay gives the
 * same outcome, and that a key with a charge is never lost.
 *
 * Each call is one step here, since keys.pml shows that calls on a key exclude each other.  Two
 * things are assumed, as the manual asks: a request to the provider times out with its lease, and the
 * provider remembers a key for longer than retry_for and one lease.
 *
 * Defining WITHOUT_X removes the rule X, and test/model/run requires each removal to fail.
 */
#define NOBODY 255

/* With on_lapse => 'stop' the provider takes no key.  With 'retry' it does, under retry_for. */
bool at_most_once;

/* The key's row. */
bool exists, live, released, doubtful, settling, retry_for_has_passed;
byte fence;
byte finished_by = NOBODY;

#define finished (finished_by != NOBODY)
#ifdef WITHOUT_RETRY_FOR
#define unknown (exists && !finished && !live && doubtful)
#else
#define unknown (exists && !finished && !live && (doubtful || retry_for_has_passed))
#endif
#define lapsed (exists && !finished && !live && !unknown)

/* A holder may act after its lease has run out, until someone else is granted the key. */
#ifdef WITHOUT_CHECKING_THE_FENCE
#define holds (exists && !finished)
#else
#define holds (exists && !finished && mine == fence && (!released || unknown))
#endif

/* The provider, and the application's own table. */
bool remembers;
byte charges, credits;
byte first_outcome = NOBODY;

inline grant()
{
	exists = true;
	live = true;
	released = false;
	mine = fence
}

/* The caller credits the ledger in the same transaction, unless complete raises ID003. */
inline complete()
{
	if
	:: holds || (finished && mine == fence) ->
		finished_by = (finished -> finished_by : _pid);
		live = false;
		credits++;
		assert(credits <= 1 && charges == 1)
	:: else
	fi
}

inline release(not_done)
{
	if
	:: holds && not_done ->
		retry_for_has_passed = retry_for_has_passed && !settling;
		doubtful = false;
		settling = false;
		live = false;
		released = true
	:: holds && !not_done ->
#ifdef WITHOUT_A_PLAIN_RELEASE_KEEPING_THE_DOUBT
		doubtful = false;
#endif
		live = false;
		released = true
	:: else
	fi
}

proctype worker()
{
	byte mine;

end:
	atomic {
		if
		:: finished ->
			first_outcome = (first_outcome == NOBODY -> finished_by : first_outcome);
			assert(first_outcome == finished_by);
			goto done
#ifdef WITHOUT_REFUSING_A_LIVE_LEASE
		:: exists && live && !settling -> mine = fence; goto work
#endif
#ifdef WITHOUT_REFUSING_AN_UNKNOWN_KEY
		:: unknown
#endif
		:: !exists || lapsed
		fi;
#ifndef WITHOUT_A_NEW_FENCE_FOR_EACH_LEASE
		fence++;
#endif
		grant();
		doubtful = at_most_once
	}

work:
	atomic {
		if
		:: live && mine == fence ->
			charges = charges + (remembers -> 0 : 1);
			remembers = !at_most_once;
			assert(charges <= 1)
		:: goto gave_up
		fi
	}
	if
	:: atomic { complete() }; goto done
#ifdef WITHOUT_COMMITTING_THE_LEASE_FIRST
	:: atomic { holds -> exists = false; live = false }
#endif
	:: skip
	fi;

gave_up:
	if
	:: atomic { release(false) }
	:: skip
	fi;
done:
	skip
}

proctype reconciler()
{
	byte mine;
	bool charged;

end:
	atomic {
		unknown ->
#ifndef WITHOUT_A_NEW_FENCE_TO_SETTLE
		fence++;
#endif
		grant();
#ifndef WITHOUT_A_SETTLER_KEEPING_THE_DOUBT
		doubtful = true;
#else
		doubtful = false;
#endif
		settling = true
	}
	charged = charges > 0;
	if
	:: atomic { charged -> complete() }
	:: atomic { !charged -> release(true) }
	:: atomic { release(false) }
	:: skip
	fi
}

proctype clock()
{
end:
	do
	:: atomic { live -> live = false }
	:: atomic { !at_most_once && exists && !retry_for_has_passed -> retry_for_has_passed = true }
	:: atomic { remembers && retry_for_has_passed && (!live || settling) -> remembers = false }
#ifdef WITHOUT_KEEPING_AN_UNFINISHED_KEY
	:: atomic { lapsed -> exists = false; remembers = false }
#endif
	od
}

init
{
	if
	:: at_most_once = true
	:: skip
	fi;
	atomic { run worker(); run worker(); run worker(); run reconciler(); run reconciler(); run clock() }
}
