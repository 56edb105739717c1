package io.weirgate.spring;

import io.weirgate.Decision;
import io.weirgate.internal.Gate;
import io.weirgate.internal.Header;
import io.weirgate.internal.Hold;
import io.weirgate.internal.Outcome;
import jakarta.servlet.ServletRequest;
import java.util.List;

/** A request's passage through one gate, and through those before it. It is kept as a request attribute. */
final class Visit {
    private static final String ATTRIBUTE = Visit.class.getName();

    private final Gate gate;
    private final Visit earlier;
    private final Outcome outcome;
    private final List<Header> headers;

    private Visit(Gate gate, Visit earlier, Outcome outcome) {
        this.gate = gate;
        this.earlier = earlier;
        this.outcome = outcome;
        this.headers = earlier == null ? outcome.headers() : Header.stack(earlier.headers, outcome.headers());
    }

    static Visit record(ServletRequest request, Gate gate, Visit earlier, Outcome outcome) {
        Visit visit = new Visit(gate, earlier, outcome);
        request.setAttribute(ATTRIBUTE, visit);
        return visit;
    }

    /** The latest, or null. */
    static Visit of(ServletRequest request) {
        return (Visit) request.getAttribute(ATTRIBUTE);
    }

    /** This visit or an earlier one, if it was to that gate. */
    Visit to(Gate wanted) {
        return gate == wanted ? this : earlier == null ? null : earlier.to(wanted);
    }

    Outcome outcome() {
        return outcome;
    }

    Hold hold() {
        return outcome.hold();
    }

    boolean allowed() {
        return outcome.decision().allowed();
    }

    /** The headers of every gate so far. */
    List<Header> headers() {
        return headers;
    }

    /** The decisions of every gate so far, as one. */
    Decision decision() {
        return earlier == null ? outcome.decision() : new StackedDecision(earlier.decision(), outcome.decision());
    }
}
