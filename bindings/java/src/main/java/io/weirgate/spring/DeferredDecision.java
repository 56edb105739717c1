package io.weirgate.spring;

import io.weirgate.internal.Engine;
import io.weirgate.internal.HttpDecision;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.UncheckedIOException;

/**
 * The decision on a request that is inside Spring Security, and may yet turn out to have a user.
 *
 * <p>A password is charged to its address before it is checked, so that guesses sent in parallel cannot slip past. That
 * charge stands if Spring Security answers the request. It is cancelled if the request goes on to the later filter.
 */
final class DeferredDecision {
    private final Engine engine;
    private final RequestLimiter limiter;
    private final HttpServletRequest request;
    private final HttpServletResponse response;
    private boolean open = true;
    private boolean hasPassword;
    private HttpDecision provisional;
    private HttpDecision decided;

    /** Stops whatever was about to check or answer a request that has been refused. */
    static final class Refused extends RuntimeException {
        private static final long serialVersionUID = 1L;

        Refused() {
            super("refused by a rate limit", null, false, false);
        }
    }

    DeferredDecision(Engine engine, RequestLimiter limiter, HttpServletRequest request, HttpServletResponse response) {
        this.engine = engine;
        this.limiter = limiter;
        this.request = request;
        this.response = response;
    }

    /** Charges the request's address, once, and throws {@link Refused} if that is over its limit. */
    void beforeSignIn(boolean withPassword) {
        hasPassword |= withPassword;
        if (open && provisional == null) {
            provisional = limiter.admitProvisionally(engine, request);
            if (provisional != null && !provisional.allowed() && !isOnlyForUsers(provisional)) {
                decide();
            }
        }
        // Again on each call, in case a filter has caught the first.
        throwIfRefused();
    }

    private void throwIfRefused() {
        if (decided != null && !decided.allowed()) {
            throw new Refused();
        }
    }

    /** Under a limit of 0 for anonymous callers, refusing passwords would let nobody in at all. */
    private static boolean isOnlyForUsers(HttpDecision refused) {
        return refused.decision().binding().filter(limit -> limit.limit() == 0).isPresent();
    }

    /** A form answers a wrong password with a redirect, as it does a right one. Not every setup publishes events. */
    void beforeRedirect() {
        if (open && hasPassword) {
            CompletionReporter.noteSignIn(request, SignInEvents.isSignedIn());
        }
        decide();
    }

    /** Makes the decision final, because Spring Security is about to answer. Throws if it is a refusal. */
    void decide() {
        if (!open) {
            return;
        }
        open = false;
        try {
            decided = provisional == null ? limiter.admit(engine, request, response) : provisional;
            if (provisional != null) {
                limiter.enforce(provisional, request, response);
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        throwIfRefused();
    }

    /** Leaves the request to the later filter, unless it has got this far in spite of a wrong password. */
    void handOver() {
        if (provisional != null && CompletionReporter.hasFailedSignIn(request)) {
            decide();
        } else if (open && provisional != null && provisional.hold() != null) {
            provisional.hold().cancel();
        }
        open = false;
        throwIfRefused();
    }

    void finish(boolean threw) {
        HttpDecision charged = open ? provisional : decided;
        if (charged != null && charged.hold() != null) {
            new CompletionReporter(charged.hold(), request, response).afterHandler(threw);
        }
    }
}
