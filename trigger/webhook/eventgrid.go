package webhook

import (
	"cmp"
	"encoding/json"
	"net/http"
)

func eventGrid() sender {
	return sender{routes: []string{"eventgrid"}, decode: decodeEventGrid, preflight: allowCloudEvents}
}

// allowCloudEvents is the abuse-protection handshake of CloudEvents' webhook spec.
func allowCloudEvents(response, request http.Header) {
	response.Set("Allow", http.MethodPost)
	if origin := request.Get("WebHook-Request-Origin"); origin != "" {
		response.Set("WebHook-Allowed-Origin", origin)
		response.Set("WebHook-Allowed-Rate", "*")
	}
}

// gridEvent has EventType in Event Grid's own schema and Type in CloudEvents.
type gridEvent struct {
	EventType, Type jsonString
	// Data has another shape for each type.
	Data json.RawMessage
}

func decodeEventGrid(doc []byte) ([]event, error) {
	if doc[0] != '[' {
		single, err := unmarshal[gridEvent](doc)
		return []event{single.event()}, err
	}
	batch, err := unmarshal[[]gridEvent](doc)
	var events []event
	for _, g := range batch {
		events = append(events, g.event())
	}
	return events, err
}

func (g gridEvent) event() event {
	kind := cmp.Or(g.EventType, g.Type)
	handshake := kind.is("Microsoft.EventGrid.SubscriptionValidationEvent")
	switch {
	case kind == "":
		return missingField("eventType")
	case !handshake && !kind.is("Microsoft.ContainerRegistry.ImagePushed"):
		return notPush("the event type", kind)
	case g.Data == nil:
		return missingField("data")
	case !handshake:
		data, err := unmarshal[registryEvent](g.Data)
		if err != nil {
			return event{err: err}
		}
		return data.event()
	}
	// The validationUrl is never fetched: a caller must not make Skeg send a request.
	data, err := unmarshal[struct{ ValidationCode jsonString }](g.Data)
	if err != nil || data.ValidationCode == "" {
		return missingField("data.validationCode")
	}
	return event{validationCode: string(data.ValidationCode)}
}
